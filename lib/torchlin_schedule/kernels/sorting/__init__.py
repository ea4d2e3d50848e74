"""Sorting, top-k and non-maximum suppression, on one merge sort in vectors."""

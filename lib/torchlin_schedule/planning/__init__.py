"""Decides which kernels compute a function, and what each reads and writes."""

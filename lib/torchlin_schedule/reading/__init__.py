"""Reads Linalg."""

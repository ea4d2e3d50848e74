"""Factorizations, triangular systems and spectra of stacks of matrices, in f64 or complex128.

Each algorithm is written once, over a ``Matrix`` that lies in vectors in one of two ways.
"""

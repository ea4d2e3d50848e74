"""Winograd's minimal filtering, along one or two axes of a convolution that have three taps.

A tile of inputs is transformed, multiplied point by point with the transformed weights, and
transformed back. The products of all tiles at one point form a GEMM. Taps along any other axis
become part of its K, so 3-D convolutions are covered too.
"""

"""Winograd's minimal filtering, along one or two axes of a convolution that have three taps.

A tile of inputs is transformed, multiplied point by point with the transformed weights, and
transformed back. The products of all tiles at one point form a matrix product. Taps along any
other axis become part of its depth, so 3-D convolutions are covered too.

Each output's error is relative to the largest input of its tile. So a tile whose inputs differ much
in size, or are not finite, is noticed as it is transformed, and computed directly.
"""

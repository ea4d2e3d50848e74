"""Passes by name, for ``torchlin-opt`` and for ``passes=``: ours, the user's and MLIR's."""

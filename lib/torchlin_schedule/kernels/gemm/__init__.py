"""Matrix products and direct convolutions: C[M, N] = epilogue(A[M, K] B[K, N]).

``driver`` and ``gemv`` hold the loops, ``operands`` says where A and B come from, ``microkernels``
multiply one register tile, and ``config`` chooses the sizes.
"""

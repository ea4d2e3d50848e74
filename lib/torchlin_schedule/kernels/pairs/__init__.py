"""Products in 16 bits: int16 for ``precision="high"``, and bf16 for "medium" or a bf16 model.

A 32-bit *word* holds a pair of neighbours along K, and one instruction multiplies both. So these
are the ordinary GEMM and GEMV over words. In int16, each vector along a block of K is followed by
its scale.
"""

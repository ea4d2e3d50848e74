"""Quantization, and the fusion of dequantize, an op and quantize into integer arithmetic.

``dequantize`` gives a float tensor that remembers its integers (``form``). The builders that can
work on those do so (``shortcuts``), and pass on what they know. ``quantize`` then goes from the
integers straight to its result (``requantize``), and the float tensors between are dead code.
"""

from torchlin_conversion.builders.quantization import shortcuts as shortcuts

"""Weight-only quantization: constant weights of 2, 4 or 8 bits, which are widened when used."""

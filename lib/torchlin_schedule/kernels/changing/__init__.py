"""Float products whose right operand is known only at run time, such as weights in training."""

"""Products of bytes where neither operand is constant. Both are packed into words on the fly."""

"""Programs of their own, each of which fails if torchlin misses a bar."""

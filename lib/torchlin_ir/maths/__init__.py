"""Functions of scalars, expanded into ``arith`` ops."""

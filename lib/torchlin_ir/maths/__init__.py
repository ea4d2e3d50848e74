"""Functions of scalars, and the pass that expands them into ``arith`` ops."""

"""How a compiled model is called: its signature, and the ways of each framework."""

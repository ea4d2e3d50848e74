"""The ways to multiply: register tiles, and the packing of their weights."""

"""``torchlin check``: which stage fails for a model, and which op is at fault."""

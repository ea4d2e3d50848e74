"""The cases of the sweep over single ops."""

"""Torch dialect to portable Linalg: a driver, thin rules, and the builders that they share."""

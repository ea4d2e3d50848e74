"""Turns a plan into IR."""

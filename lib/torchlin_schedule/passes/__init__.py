"""Passes over a plan. ``schedule.py`` has their order."""

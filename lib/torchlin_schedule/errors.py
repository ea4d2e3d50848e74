"""The errors that a user of the schedule can cause."""


class ConfigError(ValueError):
    """A config was forced that no kernel can be built with."""

"""The errors that a user of the schedule can cause."""

from torchlin_ir.errors import KernelError


class ConfigError(KernelError):
    """A config was forced that no kernel can be built with."""

"""The kinds of ``TorchlinError`` that the API raises, by stage."""

from torchlin_conversion.report import LoweringError as LoweringError
from torchlin_conversion.report import RuleError as RuleError
from torchlin_ir.errors import TorchlinError


class ModelError(TorchlinError):
    """The model cannot be read or imported."""


class CompileError(TorchlinError):
    """``iree-compile`` failed."""


class InputError(TorchlinError):
    """The inputs of a call do not fit the model."""


class RunError(TorchlinError):
    """The compiled model could not be loaded, or stopped on one of its checks."""


class OutputError(TorchlinError):
    """A file cannot be written."""


class UsageError(TorchlinError, ValueError):
    """An option has a value that makes no sense."""


class FallbackWarning(UserWarning):
    """``torch.compile`` runs an op in PyTorch, between compiled parts, because it has no rule."""

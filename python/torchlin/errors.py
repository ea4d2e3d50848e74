"""The kinds of ``TorchlinError`` that the API raises, by stage."""

from torchlin_conversion.report import LoweringError as LoweringError
from torchlin_conversion.report import PatternError as PatternError
from torchlin_conversion.report import RuleError as RuleError
from torchlin_ir.errors import KernelError as KernelError
from torchlin_ir.errors import TorchlinError
from torchlin_ir.names import UNKNOWN_PLACE


class ModelError(TorchlinError):
    """The model cannot be read or imported."""


class CompileError(TorchlinError):
    """A pass or ``iree-compile`` failed."""


class InputError(TorchlinError):
    """The inputs of a call do not fit the model."""


class RunError(TorchlinError):
    """The compiled model could not be loaded, or stopped on one of its checks."""


class CheckError(RunError):
    """A call stopped on one of the model's checks."""

    #: Whether it may have written to a state that is kept in place.
    has_written = True


def described_check(message: str, place: str, condition: str = "") -> str:
    """Says which check has failed: where in the model it is, and what would have had to hold."""
    facts = [f"at {place}"] * (place != UNKNOWN_PLACE) + [f"needs {condition}"] * bool(condition)
    return f"{message} ({', '.join(facts)})" if facts else message


class OutputError(TorchlinError):
    """A file cannot be written."""


class UsageError(TorchlinError, ValueError):
    """An option has a value that makes no sense."""


class PluginError(TorchlinError):
    """An installed plug-in cannot be loaded."""


class FallbackWarning(UserWarning):
    """``torch.compile`` runs an op in PyTorch, between compiled parts, because it has no rule."""

"""The errors that torchlin raises on purpose."""


class TorchlinError(Exception):
    """The base of every error that torchlin raises on purpose."""


class KernelError(TorchlinError):
    """A user's kernel or GEMM config cannot be built."""


class Refusal(TorchlinError):
    """Raised in a rule or builder: this op cannot be lowered, and here is why."""

    def __init__(self, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.hint = hint


class Decline(Refusal):
    """Raised in a user's rule, rewrite or kernel: leave this op to the next one."""

    def __init__(self, reason: str = "it declined") -> None:
        super().__init__(reason)


class NotConstant(Refusal):
    """A value is needed at compile time, but is only known at run time."""


class Misfit(Refusal):
    """The op is not valid for operands of these shapes or values, so it would fail anywhere.

    In a branch or a loop that may never run, this becomes a check at run time.
    """

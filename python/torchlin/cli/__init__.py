"""The ``torchlin`` command."""

from torchlin.system.installation import needing_the_compiler

with needing_the_compiler(SystemExit):
    from torchlin.cli.commands import main, run_command

__all__ = ["main", "run_command"]

import subprocess
import sys

from torchlin import errors
from torchlin_conversion import report


def test_the_conversions_errors_have_both_names():
    assert (errors.LoweringError, errors.RuleError) == (report.LoweringError, report.RuleError)


def test_the_errors_need_no_compiler():
    code = "import sys, torchlin.errors; print({'torch_mlir', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_errors_need_no_import_of_their_own():
    code = "import torchlin; print(torchlin.errors.RunError.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "RunError\n"

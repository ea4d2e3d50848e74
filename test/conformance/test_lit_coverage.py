"""Each file of rules has a lit file of its name, and most rules are applied in some lit test."""

import re
from pathlib import Path

import pytest

import torchlin_conversion
from torchlin_conversion.registry import built_in_rules, find_rule

LIT = Path(__file__).parents[1] / "lit"
RULES = Path(torchlin_conversion.__file__).parent
FAMILIES = ("aten", "onnx")


def _attribute(name, text):
    found = re.search(rf'torch\.onnx_meta\.{name} = "?([\w.]+)', text)
    return found and found[1]


def _rules_of(case):
    """The rule for each op of one test case, or None. Comments do not count."""
    code = re.sub(r"//.*", "", case)
    for name in re.findall(r"(?<![!\w.])torch(?:_c)?\.[\w.]+", code):
        yield find_rule(name.removeprefix("torch."))
    for op in code.split('torch.operator "onnx.')[1:]:
        name, domain = op.partition('"')[0], _attribute("domain", op)
        opset = _attribute("version", op) or (not domain and _attribute("opset_version", code))
        yield find_rule(f"{domain or 'onnx'}.{name}", int(opset) if opset else None)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_file_of_rules_has_a_lit_file(family):
    sources = {path.stem for path in (RULES / family).glob("*.py")} - {"__init__"}
    checked = {path.stem for path in (LIT / family).glob("*.mlir") if "CHECK" in path.read_text()}
    assert sources
    assert sources - checked == set(), f"each needs a file of its name in test/lit/{family}"


def test_lit_tests_apply_most_rules():
    files = [path for family in FAMILIES for path in (LIT / family).glob("*.mlir")]
    cases = [case for path in files for case in path.read_text().split("// -----")]
    applied = {rule.function for case in cases for rule in _rules_of(case) if rule}
    missing = {rule.name for rule in built_in_rules() if rule.function not in applied}
    assert len(applied) >= 350, f"no lit test applies the rules of {sorted(missing)}"

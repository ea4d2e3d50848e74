"""The sweep over single ops covers every file of rules, and runs from the command line."""

import subprocess
import sys

import pytest
import torch

import torchlin
from benchmarks.harness.records import Results
from benchmarks.ops import onnx_cases, torch_cases
from benchmarks.report.pages import ROOT
from torchlin_conversion import driver
from torchlin_conversion.registry import built_in_rules, find_rules

CASES = {
    f"torchlin_conversion.{folder}.{file}": cases
    for folder, table in {"onnx": onnx_cases.CASES, "aten": torch_cases.CASES}.items()
    for file, cases in table.items()
}


def test_every_file_of_rules_has_a_case():
    files = {rule.function.__module__ for rule in built_in_rules()}
    assert {file for file, cases in CASES.items() if cases} == files, "see benchmarks/ops"


def test_no_two_cases_have_one_name():
    names = [
        (file, x.title, t) for file, cases in CASES.items() for x in cases for t in x.types.split()
    ]
    assert len(names) == len(set(names))


@pytest.mark.full
@pytest.mark.parametrize("file", CASES)
def test_the_first_case_of_a_file_reaches_a_rule_in_it(file, monkeypatch, tmp_path):
    reached = set()

    def spy(*arguments):
        rules = find_rules(*arguments)
        reached.update(rule.function.__module__ for rule in rules[:1])
        return rules

    monkeypatch.setattr(driver, "find_rules", spy)
    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    case = CASES[file][0]
    arrays = case.arrays(case.types.split()[0])
    if getattr(case, "has_gradients", False):
        torch.compiler.reset()
        module, inputs = case.example(arrays)
        torch.compile(module, backend="torchlin")(*inputs).sum().backward()
    else:
        torchlin.lower(case.source(arrays, case.has_dynamic_form, tmp_path))
    assert file in reached


def test_a_run_records_the_chosen_cases_and_keeps_the_others(tmp_path):
    out = tmp_path / "results.json"
    Results("", {"calls": {}}).save(out)
    chosen = ["onnx/unary/Log/f32", "torch/unary/log/f32"]
    command = [sys.executable, "-m", "benchmarks", "--section", "ops", "--effort", "0"]
    subprocess.run([*command, "--out", out, "--case", *chosen], cwd=ROOT, check=True)
    results = Results.load(out)
    assert list(results.sections) == ["calls", "ops"]
    timed = {
        name: [contender for contender, x in record.races[0].entries.items() if x.seconds]
        for name, record in results.section("ops").items()
    }
    ours = ["torchlin", "torchlin, dynamic"]
    assert timed == {chosen[0]: [*ours, "onnxruntime"], chosen[1]: [*ours, "eager"]}
    assert all(name in out.with_suffix(".md").read_text() for name in chosen)

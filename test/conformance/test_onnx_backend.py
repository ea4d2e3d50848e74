"""The ONNX back end, ONNX's own suite on it, and the workers that run the suite."""

import json
import os
import re
import subprocess
import sys
import textwrap
import tomllib
from importlib import resources

import numpy as np
import onnx.backend.base
import pytest

from support.with_onnx import assert_same, model, node
from torchlin import onnx_backend
from torchlin.errors import InputError, UsageError
from torchlin_conversion.report import LoweringError

X = np.arange(6, dtype=np.float32).reshape(1, 6, 1)
#: Other back ends fail these.
HARD = [
    "test_convtranspose_group_2",
    "test_convtranspose_group_2_image_3",
    "test_gemm_high_rank_transpose",
    "test_reduce_max_empty_set",
    "test_reduce_sum_empty_axes_input_noop",
    "test_resize_tf_crop_and_resize_extrapolation_value",
    "test_resize_upsample_sizes_nearest_not_smaller",
]
GROUPS = tomllib.loads(
    resources.files(onnx_backend).joinpath("expected_failures.toml").read_text("utf-8")
)["group"]


def run_suite(folder, *options):
    """In a process of its own, since it forks."""
    report = folder / "results.json"
    command = [sys.executable, "-m", "torchlin.onnx_backend", "--json", report, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return {result["name"]: result for result in json.loads(report.read_text())}


def test_a_fixed_slice_of_the_suite(tmp_path):
    """The hard cases, and one in 150 of the others."""
    chosen = "|".join(f"^{re.escape(name)}$" for name in HARD)
    results = run_suite(tmp_path, "-j1", "--one-in", "150", "--also", chosen)
    assert len(results) > 15
    assert all(results[name]["outcome"] == "passed" for name in HARD)


@pytest.mark.full
@pytest.mark.alone
def test_the_whole_suite(tmp_path):
    results = run_suite(tmp_path)
    assert sum(r["kind"] == "node" and r["outcome"] == "passed" for r in results.values()) >= 2100
    assert {name for group in GROUPS for name in group["cases"]} <= set(results)


def test_each_expected_failure_has_a_reason_and_none_is_a_crash():
    assert all(group["reason"] and group["outcome"] in ("refused", "mismatch") for group in GROUPS)


def test_workers_outlive_a_crash_and_a_hang(tmp_path):
    script = """
        import os, time
        from torchlin.onnx_backend.workers import run_isolated

        def work(job):
            faults = {"crash": lambda: os._exit(7), "hang": lambda: time.sleep(600)}
            return faults.get(job, job.upper)()

        if __name__ == "__main__":
            for job, result, _ in run_isolated(work, ["a", "crash", "b", "hang", "c"], 1, 5):
                print(job, result)
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    said = subprocess.check_output(
        [sys.executable, tmp_path / "script.py"], text=True, env=os.environ
    )
    expected = ["a A", "crash crashed with status 7", "b B", "hang hung for 5 s", "c C"]
    assert said.splitlines() == expected


def test_the_module_is_a_back_end():
    assert isinstance(onnx_backend, onnx.backend.base.Backend)
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA")
    proto = model([node("Neg", "x")], {"x": X})
    assert_same([onnx_backend.run_model(proto, {"x": X})["y"]], [-X])
    assert_same(onnx_backend.run_node(node("Neg", "x"), [X]), [-X])
    with pytest.raises(UsageError, match="CPU"):
        onnx_backend.prepare(proto, "CUDA")
    with pytest.raises(UsageError, match="unknown target 'abacus'"):
        onnx_backend.prepare(proto, target="abacus")
    with pytest.raises(InputError, match="inputs are 'x'"):
        onnx_backend.run_model(proto, {"z": X})
    with pytest.raises(LoweringError, match="NoSuchOp"):
        onnx_backend.prepare(model([node("NoSuchOp", "x")], {"x": X}))


def test_only_the_values_that_decide_a_rank_are_compiled_in():
    def branch(op, inputs):
        output = onnx.helper.make_empty_tensor_value_info(op)
        return onnx.helper.make_graph([node(op, inputs, op)], op, [], [output])

    choice = node("If", "c", then_branch=branch("Squeeze", "x"), else_branch=branch("Neg", "x"))
    prepared = onnx_backend.prepare(model([choice], {"x": X, "c": np.array(True)}))
    assert_same(prepared.run([X, np.array(True)]), [X.squeeze()])
    assert_same(prepared.run([X, np.array(False)]), [-X])
    assert_same(prepared.run([X + 1, np.array(True)]), [X.squeeze() + 1])
    assert prepared.fixed == ["c"]

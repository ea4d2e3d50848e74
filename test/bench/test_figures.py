"""The benchmark's arithmetic, and the pages that it writes."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks.compare import compare
from benchmarks.harness.modes import MODES
from benchmarks.harness.records import Case, Entry, Race, Record, Results
from benchmarks.report import pages, sweep
from benchmarks.report.headline import headline
from torchlin.checking.modes import Mode


def record(network, times, kind="convolutional"):
    """A negative time is that of a wrong result."""
    entries = {
        name: Entry([abs(t)] * 3, 1e-6, "wrong: it differs" * (t < 0)) for name, t in times.items()
    }
    return Record(Case(kind, "", network), [Race(1, entries)])


def models():
    optimized = "onnxruntime, optimized"
    records = {
        "a": record("a", {"torchlin": 1, "onnxruntime": 9, "openvino": 8, "openvino default": 1}),
        "a_batch": record("a", {"torchlin": 1, "onnxruntime": 4, "openvino": 3}),
        "b": record("b", {"torchlin": 2, "onnxruntime": 5, optimized: 3, "openvino": -1}),
        "c": record("c", {"torchlin": 1, "onnxruntime": 6, "openvino": 2}),
    }
    return Results("a machine", {"inference": records})


def blocks_of(page):
    return {found["name"]: found["text"] for found in pages.BLOCK.finditer(page.read_text("utf-8"))}


def test_the_readmes_figures_are_the_pages():
    readme, page = (blocks_of(pages.ROOT / name) for name in (pages.README, pages.PAGE))
    assert readme == {"headline": page["headline"]}
    assert page.keys() == pages.blocks(Results()).keys()


def test_a_network_counts_once_with_its_slowest_form_over_the_fastest_right_peer():
    lines = headline(models()).splitlines()
    assert lines[2].startswith("| **3 networks in f32** | the faster of ONNX Runtime and OpenVINO")
    assert lines[2].endswith("| 2.00 | 1.50 (b) |")
    assert lines[3] == "|  | ONNX Runtime | 4.00 | 1.50 (b) |"
    assert lines[4].endswith("| 1.00 | 1.00 (a) |")


@pytest.mark.parametrize(
    "spoilt",
    [
        record("c", {"torchlin": -1, "onnxruntime": 6}),
        Record(Case("convolutional", "", "c"), failure="crashed with status -11"),
    ],
    ids=["wrong", "crashed"],
)
def test_a_fault_of_ours_is_a_speed_of_zero(spoilt):
    results = models()
    results.sections["inference"]["c"] = spoilt
    blocks = pages.blocks(results)
    assert "| 1.50 | **failed** (c) |" in blocks["headline"]
    assert "inference: `c`" in blocks["faults"]


def test_modes_have_their_own_tables_and_leave_the_headline_alone():
    peers = {"torchlin": 8, "onnxruntime": 16, "openvino": 12, "openvino default": 6}
    records = {name: record(name, peers) for name in ("vit", "resnet50", "piper")}
    results = Results("", {"inference": records})
    before = pages.blocks(results)
    for name, seconds in {"vit": 2, "resnet50": 8, "piper": -1}.items():
        records[name] = record(name, peers | {"torchlin high": seconds})
    blocks = pages.blocks(results)
    assert all(blocks[name] == before[name] for name in ("headline", "convolutional"))
    assert "| `vit` | high | 4.00 | 6.00 | 3.00 |" in blocks["modes by model"]
    cells = [line.split(" | ")[1].removesuffix(" |") for line in blocks["modes"].splitlines()[2:]]
    assert cells[:6] == ["2.00", "4.00", "**failed** (piper)", "1e-06 (vit)", "1.50", "1.50"]
    assert "torchlin high: `wrong" in blocks["faults"]


def test_the_benchmark_holds_the_modes_to_torchlins_bounds():
    assert all(Mode(**mode.options).bound == mode.bound for mode in MODES.values())


def test_the_sweep_puts_the_slowest_form_first():
    records = {
        "even": record("even", {"torchlin": 1, "eager": 1}, "torch"),
        "mixed": record("mixed", {"torchlin": 1, "torchlin, dynamic": 8, "eager": 2}, "torch"),
        "wrong": record("wrong", {"torchlin": -1, "eager": 9}, "torch"),
    }
    results = Results("", {"ops": records})
    rows = sweep.slowest(results).splitlines()[2:]
    assert [row.split("`")[1] for row in rows] == ["wrong", "mixed", "even"]
    assert rows[1].endswith("| 2.00 | 0.25 |")
    assert sweep.summary(results).endswith("| 3 | 0 | 1 | 1 | 0.50 |")


def test_publishing_replaces_the_figures_and_nothing_else(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in pages.README, pages.PAGE:
        shutil.copyfile(pages.ROOT / name, tmp_path / name)
    pages.publish(Results(), tmp_path)
    empty = (tmp_path / pages.PAGE).read_text("utf-8")
    pages.publish(models(), tmp_path)
    assert "| 2.00 | 1.50 (b) |" in blocks_of(tmp_path / pages.README)["headline"]
    assert "| `b` | 2,000 | 1.50 | none |" in blocks_of(tmp_path / pages.PAGE)["convolutional"]
    labels = [element.text for element in ElementTree.parse(tmp_path / pages.CHART).getroot()]
    assert labels[-3:] == ["c", None, "2.00"]
    pages.publish(Results(), tmp_path)
    assert (tmp_path / pages.PAGE).read_text("utf-8") == empty
    assert not (tmp_path / pages.CHART).exists()


def test_two_result_files_give_their_ratios(tmp_path):
    models().save(tmp_path / "first.json")
    first = Results.load(tmp_path / "first.json")
    assert first == models()
    second = models()
    records = second.sections["inference"]
    records["b"] = record("b", {"torchlin": 0.5})
    records["c"] = Record(records["c"].case, failure="hung")
    del records["a_batch"]
    lines = compare(first, second).splitlines()
    assert lines[4:7] == [
        "| c | 1 thread | 1,000 ms | **failed** |  |",
        "| a | 1 thread | 1,000 ms | 1,000 ms | 1.00 |",
        "| b | 1 thread | 2,000 ms | 500 ms | 4.00 |",
    ]
    assert lines[-1] == "| inference | 1 thread | 2 | 2.00 | 1.00 | 4.00 |"

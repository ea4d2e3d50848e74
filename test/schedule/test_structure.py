"""The rules that keep the schedule readable."""

import ast
from collections import Counter
from pathlib import Path

import torchlin_schedule

ROOT = Path(torchlin_schedule.__file__).parent


def nodes_in(folder, *kinds):
    for path in sorted((ROOT / folder).rglob("*.py")):
        found = (x for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, kinds))
        yield from ((path.relative_to(ROOT).as_posix(), node) for node in found)


def test_one_name_means_one_class():
    names = Counter(node.name.lstrip("_") for _, node in nodes_in(".", ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_tile_language_makes_loops_and_branches():
    texts = nodes_in("kernels", ast.Constant), nodes_in("emitting", ast.Constant)
    loops = {"scf.for", "scf.while"}
    assert [path for each in texts for path, x in each if x.value in loops] == []


def test_passes_know_no_kernel_by_its_class():
    kernels = {node.name for _, node in nodes_in("kernels", ast.ClassDef)}
    calls = (x for _, x in nodes_in("passes", ast.Call) if ast.unparse(x.func) == "isinstance")
    tested = {x.id for call in calls for x in ast.walk(call.args[1]) if isinstance(x, ast.Name)}
    assert tested and not tested & kernels

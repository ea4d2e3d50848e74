"""Runs the ``python`` and ``sh`` blocks of the README and the docs.

The blocks of a page run in order in one folder, the Python ones in one namespace. The folder starts
with ``model.onnx`` (``x`` of f32[batch,3,8,8] to ``y`` of f32[batch,10]), ``x.npy``, and links to
the project's folders. A comment on the line before a block changes how it is treated:

    <!-- example: skip (reason) -->     never runs
    <!-- example: full -->              runs only with --full
    <!-- example: fails -->             a shell block that must end with an error
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import onnx
from support.with_onnx import model, node

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(
    r"^(?:<!-- example: (?P<mark>\w+)(?P<reason>.*?)-->\s*?\n)?"
    r"```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)
RUNNABLE = ("python", "sh", "bash", "shell")


def examples(page):
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        assert block["mark"] in (None, "skip", "full", "fails"), block["mark"]
        assert block["mark"] != "skip" or block["reason"].strip(), "a skip needs its reason"
        if block["language"] in RUNNABLE and block["mark"] != "skip":
            line = text.count("\n", 0, block.start("code"))
            yield block["mark"], block["language"], "\n" * line + block["code"]


def script(page, full):
    """One Python program for the page. Its tracebacks have the page's own line numbers."""
    lines = ["import subprocess", "space = {'__name__': '__main__'}"]
    for mark, language, code in examples(page):
        if mark == "full" and not full:
            continue
        if language == "python":
            lines.append(f"exec(compile({code!r}, {str(page)!r}, 'exec'), space)")
        else:
            run = f"subprocess.run(['bash', '-e', '-o', 'pipefail', '-c', {code!r}])"
            lines.append(f"assert bool({run}.returncode) == {mark == 'fails'}, {code.strip()!r}")
    return "\n".join(lines)


def furnish(folder):
    rng = np.random.default_rng(0)
    x, w, m = (rng.normal(size=s).astype("f") for s in [(1, 3, 8, 8), (16, 3, 3, 3), (16, 10)])
    nodes = [
        node("Conv", "x w", "c"),
        node("Relu", "c", "r"),
        node("GlobalAveragePool", "r", "p"),
        node("Flatten", "p", "f"),
        node("MatMul", "f m"),
    ]
    proto = model(nodes, {"x": x}, {"w": w, "m": m}, shapes={"x": ["batch", 3, 8, 8]})
    onnx.save(onnx.shape_inference.infer_shapes(proto), folder / "model.onnx")
    np.save(folder / "x.npy", x)
    for name in "examples", "benchmarks", "tools", "test":
        (folder / name).symlink_to(ROOT / name)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, request):
    furnish(tmp_path)
    (program := tmp_path / "_page.py").write_text(script(page, request.config.getoption("--full")))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, program],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=3600,
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-4000:]


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links_of(page):
    """The file and the anchor of each link within the project."""
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for path, anchor in re.findall(r"\]\(([^):#\s]*)(?:#([^)]*))?\)", prose):
        yield (page.parent / (path or page.name)).resolve(), anchor


def anchors_of(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links_of(page):
        assert path.exists()
        assert not anchor or anchor in anchors_of(path), f"{path.name}#{anchor}"


def test_the_readme_lists_every_page():
    listed = {path for path, _ in links_of(ROOT / "README.md")}
    assert [page.name for page in ROOT.glob("docs/*.md") if page.resolve() not in listed] == []


def test_the_readme_shows_a_lit_test_that_runs():
    shown = (ROOT / "test" / "lit" / "examples" / "readme.mlir").read_text()
    assert f"```mlir\n{shown}```" in (ROOT / "README.md").read_text(encoding="utf-8")

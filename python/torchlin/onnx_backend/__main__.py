"""``python -m torchlin.onnx_backend``: runs ONNX's back-end test suite."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import json
import os
import re
import sys
import textwrap
import time
import zlib
from pathlib import Path

from rich.console import Console
from rich.progress import track

from torchlin.errors import UsageError
from torchlin.onnx_backend import suite
from torchlin.system.targets import find_target


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a positive integer")
    return int(text)


def _target(text: str) -> str:
    try:
        find_target(text)
        return text
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parser() -> argparse.ArgumentParser:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    parser = argparse.ArgumentParser(
        prog="python -m torchlin.onnx_backend",
        description="Runs ONNX's back-end tests. Fails if an outcome is not the expected one.",
    )
    add = parser.add_argument
    add("-k", type=_pattern, default="", metavar="REGEX", help="only cases whose name matches")
    add("-j", type=_positive, default=cores, metavar="N", help="workers (default: one a core)")
    add("--one-in", type=_positive, default=1, metavar="N", help="a fixed sample of the node tests")
    add("--also", type=_pattern, metavar="REGEX", help="cases to add to those")
    add("--timeout", type=_positive, default=300, metavar="S", help="seconds for one case")
    add("--target", type=_target, default="cpu", metavar="T", help="as for torchlin compile")
    add("--json", type=Path, metavar="F", help="write every result to this file")
    return parser


def _is_chosen(name: str, kind: str, options: argparse.Namespace) -> bool:
    if options.also is not None and options.also.search(name):
        return True
    sampled = kind == "node" and zlib.crc32(name.encode()) % options.one_in == 0
    return bool(options.k.search(name)) and (options.one_in == 1 or sampled)


def _summary(results: list[suite.Result]) -> list[str]:
    lines = []
    for kind in sorted({result.kind for result in results}):
        counts = collections.Counter(result.outcome for result in results if result.kind == kind)
        others = "".join(f", {n} {name}" for name, n in sorted(counts.items()) if name != "passed")
        lines.append(f"{kind}: {counts['passed']} of {counts.total()} passed{others}")
    return lines


def main() -> int:
    parser = _parser()
    options, start = parser.parse_args(), time.monotonic()
    names = [name for name, (kind, _) in suite.cases().items() if _is_chosen(name, kind, options)]
    if not names:
        parser.error("no case matches")
    names.sort(key=lambda name: suite.cases()[name][0] != "light")  # The longest go first.
    console, results = Console(stderr=True), []
    running = suite.run(names, options.j, options.timeout, options.target)
    shown = track(
        running,
        description="",
        total=len(names),
        auto_refresh=False,  # No thread, since workers are forked.
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    for result in shown:
        results.append(result)
        if result.outcome != result.expected:
            print(f"{result.name}: {result.outcome}, expected {result.expected}")
            print(textwrap.indent(result.message[:2000], "    "), flush=True)
    if options.json is not None:
        results.sort(key=lambda result: result.name)
        options.json.write_text(json.dumps([dataclasses.asdict(r) for r in results], indent=1))
    unexpected = sum(result.outcome != result.expected for result in results)
    print(*_summary(results), sep="\n")
    print(f"{unexpected} unexpected, in {time.monotonic() - start:.0f} s")
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main())

"""Measures torchlin beside its peers: whole models, decoding, training, and single ops.

It needs Linux and a quiet machine. Each case is recorded as it ends, and stays in the result file
until it is measured again, so a run can be done in parts. The exit status is 1 if a case fails, or
if torchlin gives a wrong result.
"""

from __future__ import annotations

import argparse
import fnmatch
import importlib
import math
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import sections
from benchmarks.harness.machine import describe_machine
from benchmarks.harness.records import Results
from benchmarks.harness.section import Section, Settings
from benchmarks.report import pages


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--section", nargs="*", choices=sections.NAMES, default=sections.NAMES, help="default: all")
    add("--case", nargs="+", default=["*"], metavar="PATTERN", help="such as 'resnet50*'")
    add("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    add("--effort", type=float, default=1.0, help="multiplies the rounds; 0 only tries each case")
    add("--alone", action="store_true", help="leave peers and modes out, to compare two commits")
    add("--prepare", action="store_true", help="only export, quantize and download the models")
    add("--publish", action="store_true", help="write the figures into the README and the docs")
    add("--models", type=Path, default=Path("build/models"), help="default: %(default)s")
    add("--out", type=Path, default=Path("build/benchmarks/results.json"), help="the result file")
    return parser


def _selected(section: Section, patterns: Sequence[str]) -> list[str]:
    return [name for name in section.cases if any(fnmatch.fnmatchcase(name, x) for x in patterns)]


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _prepare(chosen: dict[str, Section], patterns: Sequence[str], settings: Settings) -> list[str]:
    return [
        f"{title} {name}: {failure}"
        for title, section in chosen.items()
        for name, failure in section.prepared(_selected(section, patterns), settings).items()
    ]


def _measure(chosen: dict[str, Section], args: argparse.Namespace, settings: Settings) -> list[str]:
    """Runs the sections, writes what they give, and returns the faults."""
    args.out.parent.mkdir(parents=True, exist_ok=True)
    results = Results.load(args.out) if args.out.exists() else Results()
    faults = []
    for title, section in chosen.items():
        started = time.monotonic()
        results.machine = describe_machine()
        records = results.sections.setdefault(title, {})
        for name, record in section.run(_selected(section, args.case), settings):
            records[name] = record
            results.save(args.out)
            faults += (found := [f"{title} {name}: {fault}" for fault in record.faults()])
            _say("\n".join(found) or f"{title} {name}: done at {time.monotonic() - started:.0f} s")
        results.sections[title] = {name: records[name] for name in section.cases if name in records}
        results.save(args.out)
        _write_tables(results, args)
        _say(f"== {title} took {time.monotonic() - started:.0f} s")
    _write_tables(results, args)
    _say(f"== the tables are in {args.out.with_suffix('.md')}")
    print(pages.blocks(results)["headline"])
    return faults


def _write_tables(results: Results, args: argparse.Namespace) -> None:
    args.out.with_suffix(".md").write_text(pages.everything(results))
    if args.publish:
        pages.publish(results)


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if not 0 <= args.effort < math.inf or min(args.threads) < 1:
        parser.error("--effort must be 0 or more, and --threads 1 or more")
    if args.publish and (args.alone or args.effort < 1):
        parser.error("--publish needs the peers, and an effort of 1 or more")
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    chosen = {
        name: importlib.import_module(f"benchmarks.sections.{name}").SECTION
        for name in sections.NAMES
        if name in args.section
    }
    for pattern in args.case if chosen else ():
        if not any(_selected(section, [pattern]) for section in chosen.values()):
            parser.error(f"no case in {', '.join(chosen)} matches '{pattern}'")
    with tempfile.TemporaryDirectory(prefix="torchlin-") as scratch:
        models = args.models.absolute()
        settings = Settings(models, Path(scratch), args.threads, args.effort, not args.alone)
        if args.prepare:
            faults = _prepare(chosen, args.case, settings)
        else:
            faults = _measure(chosen, args, settings)
    for fault in faults:
        _say(f"error: {fault}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())

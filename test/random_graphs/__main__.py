"""Compares torchlin with a reference on seeded random programs: a TSV row a seed, then a tally."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import os
import sys
import textwrap
import time
from pathlib import Path

from random_graphs import command
from random_graphs.themes import THEMES, theme_of
from random_graphs.trying import ROUTES, Route
from random_graphs.verdicts import Verdict

_WITH_TARGETS = ("compile", "archive")


def _arguments() -> argparse.Namespace:
    parser = command.parser_for("random_graphs", __doc__)
    add = parser.add_argument
    add(
        "--route",
        choices=ROUTES,
        default="compile",
        help="ONNX graphs through torchlin.compile, also with weights=, or through lower and plain "
        "iree-compile; or PyTorch programs with views and mutation",
    )
    add("--target", help="in place of the CPU that each seed picks")
    add("--theme", choices=THEMES, help="only the ONNX graphs of this theme")
    add("--control-flow-only", action="store_true", help="only graphs with a branch or a loop")
    add("--reduce", action="store_true", help="shrink each failure, and print it")
    add("--show", action="store_true", help="print each program")
    add("--keep", type=Path, help="a folder for the programs and inputs of failures")
    args = parser.parse_args()
    if args.route == "torch" and (args.theme or args.control_flow_only):
        parser.error("PyTorch programs have neither themes nor control flow")
    if args.target and args.route not in _WITH_TARGETS:
        parser.error("only the routes compile and archive have a target")
    return args


def _seeds(args: argparse.Namespace) -> list[int]:
    wanted = {"control", "mixed"} if args.control_flow_only else set(THEMES)
    wanted &= {args.theme} if args.theme else wanted
    return [n for n in range(args.first, args.first + args.count) if theme_of(n) in wanted]


def _try(case, seed: int, route: Route, args: argparse.Namespace) -> Verdict:
    if args.target:
        case = dataclasses.replace(case, target=args.target)
    started, target = time.monotonic(), case.target if args.route in _WITH_TARGETS else "cpu"
    facts = [case.theme, target, case.size, int(case.has_control_flow)]
    verdict = route.judge(case)
    if args.reduce and verdict.is_failure:
        case, verdict = route.reduced(case, verdict)
    command.print_row([seed, *facts, f"{time.monotonic() - started:.1f}"], verdict)
    if args.show or (args.reduce and verdict.is_failure):
        print(textwrap.indent(str(case), "#   "), flush=True)
    if args.keep and verdict.is_failure:
        args.keep.mkdir(parents=True, exist_ok=True)
        case.save(args.keep / str(seed))
    return verdict


def main() -> int:
    args = _arguments()
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    route = Route(args.route, args.timeout)
    tally: collections.Counter[str] = collections.Counter(ok=0, refusal=0)
    with_control_flow = 0
    print("seed\ttheme\ttarget\tnodes\tcontrol\tseconds\tverdict\tdetail", flush=True)
    for seed in _seeds(args):
        case = route.generate(seed)
        if isinstance(case, Verdict):
            command.print_row([seed, "", "", 0, 0, 0], case)
            tally[case.kind] += 1
        elif case.has_control_flow or not args.control_flow_only:
            tally[_try(case, seed, route, args).kind] += 1
            with_control_flow += case.has_control_flow
    return command.summed_up(tally, f", {with_control_flow} with control flow")


if __name__ == "__main__":
    sys.exit(main())

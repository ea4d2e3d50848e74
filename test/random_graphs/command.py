"""The command line of a suite of seeds: its arguments, its rows and its tally."""

from __future__ import annotations

import argparse
import collections
from collections.abc import Callable

from random_graphs.verdicts import FAILURES, HARMLESS, Verdict


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def parser_for(package: str, description: str) -> argparse.ArgumentParser:
    def listed(kinds: dict[str, str]) -> str:
        return "".join(f"  {kind:<11}{meaning}\n" for kind, meaning in kinds.items())

    parser = argparse.ArgumentParser(
        prog=f"python -m {package}",
        description=description,
        epilog=f"verdicts:\n{listed(HARMLESS)}and, with exit status 1:\n{listed(FAILURES)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("first", type=at_least(0), help="the first seed")
    parser.add_argument("count", type=at_least(1), help="the number of seeds")
    parser.add_argument("--timeout", type=at_least(1), default=300, help="seconds for one case")
    return parser


def print_row(facts: list, verdict: Verdict) -> None:
    print(*facts, verdict.kind, " ".join(verdict.detail.split())[:400], sep="\t", flush=True)


def summed_up(tally: collections.Counter[str], remark: str = "") -> int:
    """Prints the tally, and gives the exit status."""
    counts = ", ".join(f"{n} {kind}" for kind, n in tally.most_common())
    print(f"# {tally.total()} seeds{remark}: {counts}")
    return int(any(tally[kind] for kind in FAILURES))

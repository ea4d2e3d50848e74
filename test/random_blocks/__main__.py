"""Compares torchlin with eager PyTorch on realistic blocks: a TSV row a seed, and a tally."""

import collections
import functools
import multiprocessing
import sys
import time

import torch

from random_blocks.draws import Draw
from random_blocks.nets import Net
from random_blocks.trying import Judge
from random_graphs import command


@functools.cache
def _arguments():
    parser = command.parser_for("random_blocks", __doc__)
    add = parser.add_argument
    add("--workers", type=command.at_least(1), default=2, help="seeds that run at once")
    add("--only", type=int, nargs="+", help="the numbers of the blocks to keep, from 0")
    add("--precision", choices=["highest", "high", "medium"], default="highest")
    add("--verbose", action="store_true", help="print tracebacks")
    return parser.parse_args()


@functools.cache
def _judge():
    """The judge, which the workers inherit."""
    args = _arguments()
    return Judge(args.timeout, args.only, args.verbose, args.precision)


def _try(seed):
    started = time.monotonic()
    verdict = _judge()(seed)
    d = Draw(seed)
    facts = [seed, d.route, d.target, str(d.dtype).removeprefix("torch."), d.width]
    return [*facts, Net(d, only=()).title, f"{time.monotonic() - started:.1f}"], verdict


def main():
    args = _arguments()
    torch.set_num_threads(1)
    _judge()
    torch.compile(torch.sin, backend="aot_eager")(
        torch.ones(2, requires_grad=True)
    )  # Loads Dynamo.
    tally = collections.Counter(ok=0)
    print("seed\troute\ttarget\tdtype\twidth\tblocks\tseconds\tverdict\tdetail", flush=True)
    with multiprocessing.get_context("fork").Pool(args.workers) as pool:
        for facts, verdict in pool.imap_unordered(_try, range(args.first, args.first + args.count)):
            command.print_row(facts, verdict)
            tally[verdict.kind] += 1
    return command.summed_up(tally)


if __name__ == "__main__":
    sys.exit(main())

"""Gives the verdict on a seed, from a forked child of a process that has loaded everything."""

import logging
import os
import tempfile
import traceback
import warnings
from functools import partial

import torch

import torchlin
from random_blocks.draws import Draw
from random_blocks.histories import check_calls, check_sessions
from random_blocks.judging import Wrong
from random_blocks.nets import Net
from random_graphs.verdicts import Verdict, isolated
from support.scheduled import ROUNDING_COSTS
from torchlin_schedule import tuning


def check(seed, only=None, precision="highest"):
    """Checks a seed. Every fifth is followed by its twin, which finds nearly its kernels cached."""
    d = Draw(seed, precision=precision)
    Net(d, only)  # Counts the attributes.
    twin = d.random.randrange(d.attributes or 1)
    for twist in [None, twin] if seed % 5 == 0 else [None]:

        def make(dtype=None, twist=twist):
            return Net(Draw(seed, twist), only, dtype)

        (check_sessions if d.has_state else check_calls)(d, make)
        torch.compiler.reset()


def _verdict_on(error):
    if isinstance(error, Wrong):
        return Verdict("wrong", str(error))
    if os.path.dirname(torchlin.__file__) not in "".join(traceback.format_exception(error)):
        return Verdict("skipped", f"PyTorch raised {error!r}")
    return Verdict.of(getattr(error, "inner_exception", error))  # Dynamo wraps a back end's error.


class Judge:
    def __init__(self, seconds=300, only=None, verbose=False, precision="highest"):
        self.precision = precision
        self.seconds = seconds
        self.only = only
        self.verbose = verbose
        #: Shared by the seeds, so a kernel that is wrongly taken for another shows.
        self._cache = tempfile.TemporaryDirectory(prefix="torchlin-")
        torchlin.lower(torch.nn.ReLU(), (torch.ones(1),))  # Loads the front end and the rules.

    def _judge(self, seed):
        os.environ["TORCHLIN_CACHE"] = self._cache.name
        warnings.simplefilter("ignore")
        logging.disable(logging.ERROR)
        torch.set_num_threads(1)
        if self.precision != "highest":  # Small layers must round too.
            vars(tuning).update(dict.fromkeys(ROUNDING_COSTS, 0))
        try:
            check(seed, self.only, self.precision)
        except Exception as error:
            if self.verbose:
                traceback.print_exception(error)
            return _verdict_on(error)
        return Verdict("ok")

    def __call__(self, seed):
        return isolated(partial(self._judge, seed), self.seconds)

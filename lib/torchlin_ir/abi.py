"""The ABI between compiled code and its hosts. Stored files depend on every number here.

All logic of a call is in the compiled code: ``int64 entry(int64 *frame)``. A *host* (IREE's virtual
machine, Python, PyTorch, a shared library) supplies only memory and threads, through a *frame*:

    frame[STATUS] = DONE; write the inputs' addresses and sizes
    while entry(frame) in (WANTS_MEMORY, WANTS_LATE_RESULTS):
        if frame[ARENA_LEAST]: supply an arena of that many bytes, or better ARENA_WANTED
        for each result whose WANTED is above 0: supply that many bytes, and set WANTED to 0

A frame starts as zeros, is aligned to a cache line, and serves one call at a time. A number goes by
value, in place of an address. Tensors are dense. This file needs only the standard library.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass

#: Goes up with any change that stored code would not follow. Code of another version runs through
#: IREE's machine.
VERSION = 1
#: The reflection attribute of a function that holds its ``Manifest``.
MANIFEST_KEY = "torchlin.abi"
#: Repeats a function's ``iree.abi.declaration``, which plain ``iree-compile`` gives again in terms
#: of buffers.
DECLARATION_KEY = "torchlin.declaration"
#: Gives a table of addresses, and the executable, which holds the code for as long as it lives.
EXPORT_FUNCTION = "torchlin_export"
#: The same for the code of each better target, by its number from 1. The reflection attributes of
#: this function are the manifests of that code, under their functions' names.
BETTER_EXPORT_FUNCTION = "torchlin_export_{}"
#: The entry that packs an archive's weights, and the exporter's attribute with its ``Packing``.
PACK_FUNCTION, PACKING_KEY = "torchlin_pack", "torchlin.packing"
#: The words of that table: the weights, the globals, a pool thread's routine, and each entry.
TABLE_WEIGHTS, TABLE_GLOBALS, TABLE_WORKER, TABLE_ENTRIES = range(4)

#: Words in a cache line. What different threads write lies in different lines.
LINE = 8
MOST_THREADS = 64
#: The arena starts with so much memory for each thread, for the temporaries of a task.
SCRATCH_BYTES = 1 << 20
#: The room for each argument of ``void kernel(void *arguments, int64 task, void *scratch)``.
ARGUMENT_BYTES = 16

# What an entry gives, and leaves in STATUS. After WANTS_MEMORY the call starts again, and after
# WANTS_LATE_RESULTS it goes on, in the same arena. Check n fails with FIRST_CHECK + n.
DONE, WANTS_MEMORY, WANTS_LATE_RESULTS, INTERRUPTED, FIRST_CHECK = range(5)

# The frame's words. First those that the host writes. All but THREADS may be 0.
STATUS = 0
#: How many threads may work on the call, the caller included.
THREADS = 1
#: The others come from a pool (see below), or from
#: ``int parallel_for(0, threads, 1, void (*run)(int64 first, int64 stop, void *), void *)``.
POOL, PARALLEL_FOR = 2, 3
#: ``void yield(void)``, which a thread calls when it has waited for long.
YIELD = 4
#: For a host with a global lock: ``void *unlock(void)`` before the work, ``lock(void *)`` after.
UNLOCK, LOCK = 5, 6
#: ``int poll(void)``, which the calling thread runs ten times a second, with that lock held. Any
#: result but 0 interrupts the call.
POLL = 7
ARENA_BYTES = 8

# Words that the code writes for the host.
ARENA_LEAST, ARENA_WANTED = 9, 10
#: Becomes 1 once an input has been written in place. The host clears it.
HAS_WRITTEN = 11
#: The numbers that the failed check compared.
NUMBERS, MOST_NUMBERS = 2 * LINE, LINE

# The code's own words.
(PROGRAM, LOCK_TOKEN, COUNTDOWN, POLLED_AT, ARENA_HINT) = range(3 * LINE, 3 * LINE + 5)
LOCALS, HEAP, HEAP_END, FIRST_BLOCK = range(4 * LINE, 4 * LINE + 4)
#: Under IREE, counts the workgroups. That host clears it and FINISHED before each dispatch.
ARRIVED = 5 * LINE
#: Workers wait for the number of the job to change, or for the end of the call.
JOB, FINISHED, JOB_KERNEL, JOB_ARGUMENTS, JOB_TASKS = range(6 * LINE, 6 * LINE + 5)
TASKS_DONE = 7 * LINE
#: A line for each thread: its tasks that nobody has started, and the pool's worker that sits there.
SEATS = 8 * LINE
SEAT_TASKS, SEAT_WORKER = range(2)

#: The addresses: these three, then each input, then each result.
ARENA, WEIGHTS, GLOBALS, PORTS = range(SEATS + LINE * MOST_THREADS, SEATS + LINE * MOST_THREADS + 4)

# The words of a result's descriptor. WANTED is 0 if the host has supplied memory for the sizes in
# the descriptor, and UNSUPPLIED if it has none. The code sets it to the bytes that it asks for.
WANTED, BYTES, SOURCE, SIZES = range(4)
UNSUPPLIED = -1

# A pool is a line with the number of its workers, and then a line for each. The host starts a
# thread in ``void *worker(int64 *line)``, with a POSIX semaphore and its two functions in the line.
# To end it, once no call runs, the host clears SEM_POST and posts the semaphore.
POOL_SIZE = 0
OFFER, IS_ASLEEP, SEM_WAIT, SEM_POST, SEMAPHORE = range(5)

#: The rank of a tensor, or None for a number.
Rank = int | None


@dataclass(frozen=True)
class FrameLayout:
    """Where the ports of one function lie in its frame, in words."""

    #: The address, or the value, of each input and of each result.
    inputs: range
    results: range
    #: The sizes of each input, which follow one another, and the descriptor of each result.
    input_sizes: list[int]
    descriptors: list[int]
    words: int

    @staticmethod
    def of(inputs: Sequence[Rank], results: Sequence[Rank]) -> FrameLayout:
        middle = PORTS + len(inputs)
        end = middle + len(results)
        lengths = [rank or 0 for rank in inputs] + [SIZES + (rank or 0) for rank in results]
        *starts, words = itertools.accumulate(lengths, initial=end)
        sizes, descriptors = starts[: len(inputs)], starts[len(inputs) :]
        return FrameLayout(range(PORTS, middle), range(middle, end), sizes, descriptors, words)


@dataclass(frozen=True)
class Manifest:
    """What a host needs to know of a function, besides its signature."""

    #: Its place among the entries of the table.
    entry: int
    #: Whether any kernel has work for more than one thread.
    is_parallel: bool
    #: For each result, the input in whose memory it lies, if any. The host supplies none for it.
    in_place: list[int | None]
    #: For each check: its message, its place, and its condition, with ``{n}`` for the NUMBERS.
    checks: list[list[str]]
    version: int = VERSION

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @staticmethod
    def from_json(text: str) -> Manifest | None:
        """Reads a manifest. Gives None for one of another version."""
        fields = json.loads(text)
        return Manifest(**fields) if fields["version"] == VERSION else None


@dataclass(frozen=True)
class Packing:
    """How a host makes the weights that are packed at load, which most often come from an archive.

    It allocates ``size`` bytes, copies the ``given`` ones of the module to their start, and makes
    one call with that block as WEIGHTS. So do all later calls. A failed check refuses the archive.
    """

    manifest: Manifest
    #: The inputs of that call, which have rank 1: the archive's name for each, and its bytes.
    names: list[str]
    lengths: list[int]
    given: int
    size: int

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @staticmethod
    def from_json(text: str) -> Packing:
        fields = json.loads(text)
        return Packing(**fields | {"manifest": Manifest(**fields["manifest"])})

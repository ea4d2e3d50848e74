"""The memory through which the caller, the program and its threads talk. Offsets are in bytes."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.names import ENTRY_WORD, PORTS_WORD, STATUS_WORD, STOP_WORD
from torchlin_ir.size import Dim
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.plan import Function, Port

#: Why a program stopped. Each message of a check has a number from ``FIRST_CHECK`` on.
RUNNING, OUT_OF_MEMORY, INTERRUPTED, FIRST_CHECK = range(4)

#: Whoever sets this word from outside makes the program stop soon. Stored files depend on it.
STOP = 8 * STOP_WORD
STATUS, ENTRY = 8 * STATUS_WORD, 8 * ENTRY_WORD
#: After ``OUT_OF_MEMORY``: the bytes of arena that the failed allocation needed.
NEEDED = 16
WORKERS = 24
#: The part of the arena after the threads' scratch memory, and its first block in use.
HEAP, HEAP_END, FIRST_BLOCK = 32, 40, 48
# What different threads write lies in different cache lines.
ARRIVED, LEFT = 64, 72
#: Helpers wait for the number of the job to change, or for the end.
JOB, FINISHED, JOB_KERNEL, JOB_ARGUMENTS, JOB_TASKS = 128, 136, 144, 152, 160
DONE = 192
#: For each worker, a line with the number of its tasks that nobody has started.
QUEUES, LINE, MOST_WORKERS = 256, 64, 64
#: The address of each binding. The first three are this block, the arena and the weights.
BINDINGS = QUEUES + LINE * MOST_WORKERS
ARENA, WEIGHTS, OWN_BINDINGS = BINDINGS + 8, BINDINGS + 16, 3
assert BINDINGS + 8 * OWN_BINDINGS == 8 * PORTS_WORD
#: IREE's limit for one dispatch.
MOST_BINDINGS = 32

SCRATCH_BYTES = 1 << 20
ARGUMENT_BYTES = 16


@dataclass(frozen=True)
class Ports:
    """Where the arguments, the results and the state of one function are in the control block."""

    bindings: dict[Buffer, int]
    #: For each port, the places of its dynamic sizes or its scalar. A late result's offset in the
    #: arena comes first.
    inputs: list[list[int]]
    outputs: list[list[int]]
    state: dict[Buffer, int]
    end: int

    @staticmethod
    def of(function: Function) -> Ports:
        end = BINDINGS + 8 * OWN_BINDINGS

        def words(count: int) -> list[int]:
            nonlocal end
            end += 8 * count
            return list(range(end - 8 * count, end, 8))

        def count(port: Port) -> int:
            return 1 if port.shape is None else sum(isinstance(n, Dim) for n in port.shape)

        bindings = {buffer: words(1)[0] for buffer in function.outside}
        words(MOST_BINDINGS)  # The last dispatch fills up its bindings.
        inputs = [words(count(port)) for port in function.inputs]
        outputs = [
            words(0 if port.is_early else count(port) + (port.shape is not None))
            for port in function.outputs
        ]
        state = {buffer: words(1)[0] for buffer in function.state.values()}
        return Ports(bindings, inputs, outputs, state, end)

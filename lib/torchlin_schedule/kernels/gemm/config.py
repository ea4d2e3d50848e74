"""Chooses the register tile and the cache blocks of a GEMM. All of it is data, and builds no IR."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum

from torchlin_ir.abi import SCRATCH_BYTES
from torchlin_ir.extensions import title_of, users_code
from torchlin_ir.size import Dim, Size, bounds, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.errors import ConfigError
from torchlin_schedule.extensions import GEMM_CONFIGS, GemmShape
from torchlin_schedule.graph.elements import BYTES, LINE_BYTES, per_line
from torchlin_schedule.graph.layout import estimate, round_up
from torchlin_schedule.kernels.gemm.blocking import (
    KBlocks,
    KLoop,
    RegisterTile,
    odd_lines,
    terms_of,
)
from torchlin_schedule.kernels.gemm.microkernels.base import RegisterUse
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.machine import Machine

#: The sizes that can be forced, and the most that each may be. A larger tile is slow to compile.
FORCIBLE = {"mr": 32, "nr": 256, "mc": 2**20, "nc": 2**20, "kc": 2**20}
#: The nonzeros of A are looked for among this many elements at a time.
LISTING_WIDTH = 8


class Form(Enum):
    """Where the microkernel finds its operands."""

    PREPACKED = "B was packed at compile time"
    IN_PLACE = "B is read where it lies"
    PACKED = "each block of B is packed on the fly"
    DEQUANTIZED = "each block of B is dequantized to floats"
    GROUPS = "A is in quantized groups, and each block of B is unpacked to bytes"
    NONZEROS = "B is prepacked, and A is listed as its nonzeros"


@dataclass(frozen=True)
class GemmProblem:
    form: Form
    batch: Size
    m: Size
    n: Size
    loops: tuple[KLoop, ...]
    #: The element types of A and of the accumulators.
    element: str = "f32"
    accumulator: str = "f32"
    registers: RegisterUse = Fma("f32").registers
    #: The elements in the buffer of A, which a convolution reads several times over.
    a_size: Size = 0
    #: Whether the rows of A are neighbours in memory, as in a weight's gradient.
    a_is_transposed: bool = False
    #: KC is a multiple of this. None if K cannot be cut.
    k_unit: int | None = 1
    #: The vectors in a panel, if something else has settled them.
    vectors: int | None = None
    #: KC, if the packed weights have settled it.
    kc: int | None = None
    #: The tile that the weights are packed for, if it is another CPU's.
    packed_for: RegisterTile | None = None

    @property
    def rounds_a(self) -> bool:
        """Tells whether A becomes 16-bit pairs on its way to the microkernel."""
        return self.element == "i16"

    @property
    def k(self) -> int:
        """Estimates K."""
        return max(estimate(terms_of(self.loops)), 1)


@dataclass(frozen=True)
class GemmConfig:
    """The sizes of the loops in ``driver``, in BLIS's terms."""

    #: The register tile. Each of its vectors has ``width`` lanes.
    mr: int
    nr: int
    width: int
    #: The rows and the columns of a task.
    mc: int
    task_columns: int
    #: The block of B that all rows of a task pass over. A ``kc`` of None is all of K.
    nc: int
    kc: int | None
    #: By how many rows a tile looks ahead for what its epilogue touches; None if it does not.
    lead: int | None = 0
    #: Whether a tile prefetches a part of the next block of B, and of the next tile of A.
    prefetches_b: bool = False
    prefetches_a: bool = False
    #: Whether a task copies A to scratch memory, as packed rows, nonzeros or 16-bit pairs.
    packs_a: bool = False
    #: Whether a block of K goes on from the sums so far, which gives the bits of a single block.
    #: Otherwise it starts from 0 and is added to them, which keeps the error of a long sum small.
    resumes: bool = False
    #: Whether the epilogue runs after the last block of K, in a loop that takes little code.
    defers_epilogue: bool = False
    #: Whether the last tile may compute some rows again.
    overlaps: bool = True
    #: Those of the register tile.
    parts: int = 1
    per_pass: int | None = None

    @property
    def tile(self) -> RegisterTile:
        return RegisterTile(self.mr, self.nr // self.width, self.width, self.parts, self.per_pass)

    @property
    def tiles(self) -> int:
        """Counts the tiles of rows in a task."""
        return self.mc // self.mr

    @property
    def panels(self) -> int:
        """Counts the panels in a block of B."""
        return self.nc // self.nr

    def pitch(self, lanes: int, element: str) -> int:
        """Gives the distance between packed blocks of KC steps of ``lanes`` elements."""
        assert self.kc is not None
        return odd_lines(self.kc * lanes, element)

    @property
    def list_size(self) -> int:
        """Gives the room for the nonzeros in a block of A. The last store may reach past them."""
        assert self.kc is not None
        return self.mc * self.kc + 2 * LISTING_WIDTH

    @property
    def list_pitch(self) -> int:
        """Counts the words for a block of A as nonzeros: values, places, and each row's end."""
        return 2 * self.list_size + round_up(self.mc + 1, LINE_BYTES // 4)

    def __str__(self) -> str:
        return f"mc={self.mc} nc={self.nc} kc={self.kc or 'K'}"


# The register tile


def choose_tile(
    machine: Machine,
    m: Size,
    n: Size,
    vectors: int | None = None,
    accumulator: str = "f32",
    registers: RegisterUse | None = None,
) -> RegisterTile:
    """Chooses the tile that takes the fewest cycles for ``m`` by ``n`` results."""
    use = registers or Fma(accumulator).registers
    width = machine.width_of(accumulator)
    width = width if isinstance(n, Dim) else min(width, n)
    needed = ceil_div(estimate(n), width)
    height = max(estimate(m), 1)
    is_wide = machine.lanes > 8
    most_vectors = tuning.MOST_VECTORS if height > 2 else tuning.MOST_VECTORS_OF_FEW_ROWS
    cycles = {}
    for count in range(1, min(needed, most_vectors) + 1) if vectors is None else [vectors]:
        free = machine.registers - use.spare - use.per_vector_of_b * count
        free = min(free, tuning.MOST_WIDE_ACCUMULATORS) if is_wide else free
        if free < count and vectors is None:
            continue
        mr = max(min(free // count, use.most_rows), 1)
        if isinstance(m, Dim):
            mr = min(mr, tuning.MOST_DYNAMIC_ROWS)
        else:
            mr = ceil_div(height, ceil_div(height, mr))
        # A core does two multiply-adds and two loads in a cycle.
        loads = mr + count
        step = max(mr * count / 2, loads / 2, tuning.FMA_LATENCY)
        step += loads * (tuning.WIDE_LOAD_COST if is_wide else tuning.LOAD_COST)
        cycles[RegisterTile(mr, count, width)] = step * height / mr * ceil_div(needed, count)
    return min(cycles, key=cycles.__getitem__)


def is_shareable(machine: Machine, n: Size) -> bool:
    """Tells whether ``n`` columns fill one of the leader's vectors. Fewer are packed apart."""
    return machine.follows and int(n) >= machine.packer.lanes


def over_panels(own: RegisterTile, packed_for: RegisterTile) -> RegisterTile:
    """Widens a tile to the panels of a better CPU's tile. It takes them in several passes."""
    parts = packed_for.width // own.width
    vectors = packed_for.vectors * parts
    per_pass = ceil_div(vectors, ceil_div(vectors, own.vectors))
    return RegisterTile(own.mr, vectors, own.width, parts, per_pass if per_pass < vectors else None)


def pays_to_skip_zeros(machine: Machine, m: Size, n: Size, loops: tuple[KLoop, ...]) -> bool:
    """Tells whether an A that a ReLU has made is faster as its nonzeros.

    On Arm it never is, since that loads too few bytes for each multiply-add.
    """
    terms = terms_of(loops)
    if not machine.has("avx2") or isinstance(terms, Dim) or isinstance(n, Dim):
        return False
    least = tuning.SPARSE_LEAST_WIDE_K if machine.lanes > 8 else 0
    return (
        loops[-1].a == 1
        and int(loops[-1].size) >= tuning.SPARSE_LEAST_RUN
        and least <= terms <= tuning.SPARSE_MOST_K
        and estimate(m) >= tuning.SPARSE_LEAST_ROWS
        and ceil_div(n, machine.lanes) >= tuning.SPARSE_LEAST_VECTORS
    )


def _tile_for(problem: GemmProblem, machine: Machine, forced: Mapping[str, int]) -> RegisterTile:
    if (packed_for := problem.packed_for) is None:
        return _own_tile(problem, machine, forced)
    # A quantized B is unpacked for the microkernel, which then takes all of a panel at once.
    is_unpacked = problem.form in (Form.GROUPS, Form.DEQUANTIZED)
    vectors = packed_for.nr // machine.lanes if is_unpacked else None
    sizes = {name: size for name, size in forced.items() if name != "nr"}
    own = _own_tile(replace(problem, n=packed_for.nr, vectors=vectors), machine, sizes)
    return over_panels(own, packed_for)


def _own_tile(problem: GemmProblem, machine: Machine, forced: Mapping[str, int]) -> RegisterTile:
    width = machine.width_of(problem.accumulator)
    needed = max(ceil_div(estimate(problem.n), width), 1)
    vectors = min(ceil_div(forced["nr"], width), needed) if "nr" in forced else problem.vectors
    if problem.form is Form.GROUPS:
        mr, most_vectors = tuning.GROUP_TILES[machine.registers]
        return RegisterTile(forced.get("mr", mr), vectors or min(most_vectors, needed), width)
    if problem.form is Form.NONZEROS:
        # Each step also loads a value and its place. Wide vectors leave a block too few steps.
        options = tuning.SPARSE_VECTORS[: 1 if machine.lanes > 8 else None]
        best = min(options, key=lambda count: ceil_div(needed, count) * (count + 2))
        return RegisterTile(1, vectors or best, width)
    tile = choose_tile(
        machine, problem.m, problem.n, vectors, problem.accumulator, problem.registers
    )
    return replace(tile, mr=forced.get("mr", tile.mr))


# The blocks


def _counts(problem: GemmProblem, tile: RegisterTile) -> tuple[int, int]:
    """Estimates the tiles of rows and the panels of columns."""
    tiles = ceil_div(estimate(problem.m), tile.mr)
    return max(tiles, 1), max(estimate(tile.panels(problem.n)), 1)


def _config(
    problem: GemmProblem, tile: RegisterTile, most_tiles: int, task_panels: int, kc: int | None
) -> GemmConfig:
    """Makes a config with one panel in a block of B. Static rows are shared out evenly."""
    if not isinstance(problem.m, Dim):
        tiles, _ = _counts(problem, tile)
        most_tiles = ceil_div(tiles, ceil_div(tiles, most_tiles))
    mc = most_tiles * tile.mr
    config = GemmConfig(tile.mr, tile.nr, tile.width, mc, task_panels * tile.nr, tile.nr, kc)
    return replace(config, parts=tile.parts, per_pass=tile.per_pass)


def _kc_of_prepacked(problem: GemmProblem, machine: Machine, panel_bytes: int) -> int | None:
    """Cuts a long panel into equal parts, so that one and the next fit in L2."""
    if problem.form is not Form.PREPACKED or problem.k_unit is None:
        return None
    if panel_bytes <= machine.cache // 4:
        return None
    outer = int(problem.loops[0].size)
    least = ceil_div(panel_bytes, min(machine.cache // 5, tuning.B_BLOCK_BYTES))
    divisors = (n for n in range(least, 2 * least) if outer % n == 0)
    count = outer if outer <= least else next(divisors, 1)
    return problem.k // count if count > 1 else None


def _blocks_for_ready_b(problem: GemmProblem, machine: Machine, tile: RegisterTile) -> GemmConfig:
    """Chooses the blocks if B needs no work: one operand stays in the cache, the other passes."""
    tiles, panels = _counts(problem, tile)
    item = BYTES[problem.element]
    panel_bytes = tile.nr * problem.k * item
    tile_work = max(tile.mr * panel_bytes // 4, 1)
    # The windows of a convolution overlap, so a row adds less than K to the cache.
    reach = min(problem.k, 2 * estimate(problem.a_size) // (tiles * tile.mr))
    tile_bytes = max(reach, 1) * item * tile.mr
    kc = problem.kc or (_kc_of_prepacked(problem, machine, panel_bytes) if tiles > 1 else None)
    b_is_large = panels * panel_bytes > machine.cache // 3
    if (
        kc is not None and kc < problem.k
    ):  # The partial sums stay, and the rows pass once for each panel.
        sum_bytes = BYTES[problem.accumulator] * tile.mr * tile.nr
        most = min(machine.scratch // sum_bytes, tuning.MOST_BLOCKED_TILES)
    elif b_is_large:  # The rows stay in L2 while B passes.
        most = max(machine.cache * 3 // 8 // tile_bytes, tuning.LEAST_TILES_PER_PANEL)
    else:  # B stays in L2, and the rows pass through L1.
        for_work = tuning.LEAST_BLOCK_WORK // (tile_work * panels)
        most = max(tuning.L1_BYTES // tile_bytes, tuning.LEAST_BLOCK_TILES, for_work)
    row_tasks = max(ceil_div(tiles, most) * estimate(problem.batch), 1)
    rounds_own_rows = problem.rounds_a and (row_tasks >= tuning.GEMM_TASKS or panels == 1)
    if rounds_own_rows:  # They stay in L2.
        most = max(min(most, machine.scratch // (tile.mr * problem.k * item)), 1)
    config = _config(problem, tile, most, 1, kc)
    shares = min(ceil_div(tuning.GEMM_TASKS, row_tasks), panels)
    for_work = tuning.LEAST_TASK_WORK // (tile_work * min(config.tiles, tiles))
    is_fetched = b_is_large or tiles <= tuning.MOST_PREFETCHING_TILES
    return replace(
        config,
        task_columns=max(ceil_div(panels, shares), min(for_work, panels)) * tile.nr,
        lead=tuning.MEMORY_LATENCY_STEPS // problem.k * tile.mr,
        prefetches_b=problem.form is Form.PREPACKED and tiles > 1 and is_fetched,
        packs_a=rounds_own_rows,
        resumes=problem.kc is None and bounds(terms_of(problem.loops))[1] <= tuning.LONG_SUM,
    )


def _cut_for_threads(
    problem: GemmProblem, tile: RegisterTile, down: int, across: int, packs_a: bool
) -> tuple[int, int]:
    """Halves the blocks, of which there are ``down`` by ``across``, to make more tasks."""
    tiles, panels = _counts(problem, tile)
    batch, m, n = (max(estimate(size), 1) for size in (problem.batch, problem.m, problem.n))
    while (tasks := batch * down * across) < tuning.GEMM_TASKS:
        height = m // down
        width = n // across
        if batch * m * n * problem.k // tasks < 2 * tuning.LEAST_PACKING_TASK_WORK:
            break
        is_enough = tasks >= tuning.LEAST_PACKING_TASKS and tasks % 2 == 0
        if is_enough and height * width < tuning.LARGE_BLOCK:
            break
        is_wide = width * (1 if packs_a else tuning.PACKING_OVER_READING) >= height
        if across < panels and (is_wide or down == tiles):
            across = min(2 * across, panels)
        elif down < tiles:
            down = min(2 * down, tiles)
        else:
            break
    return down, across


def _blocks_for_packing(problem: GemmProblem, machine: Machine, tile: RegisterTile) -> GemmConfig:
    """Chooses the blocks if B is packed on the fly: as wide a block of it as fits in L2."""
    tiles, panels = _counts(problem, tile)
    room = machine.scratch // BYTES[problem.accumulator]
    inner = problem.loops[-1]
    is_long = bounds(problem.m)[1] <= tuning.LONG_KC_ROWS and inner.b == 1
    usual_kc = tuning.PAIRS_KC if problem.element == "bf16" else tuning.PACKED_KC
    most_kc = min(tuning.LONG_PACKED_KC if is_long else usual_kc, room // tile.nr)
    kc = KBlocks(problem.loops, most_kc).even_kc(problem.k_unit or 1)
    widest = min(room // tile.nr // kc, panels)
    tallest = tuning.PACKED_MC // tile.mr
    a_is_far = estimate(inner.a) >= tuning.FAR_STRIDE
    if a_is_far:
        tallest = min(tallest, room // (kc * tile.mr))
    if KBlocks(problem.loops, kc).count != 1:
        tallest = min(tallest, tuning.MOST_PARTIAL_SUMS // (tile.mr * tile.nr * widest))
    tallest = max(tallest, 1)
    down, across = _cut_for_threads(
        problem, tile, ceil_div(tiles, tallest), ceil_div(panels, widest), a_is_far
    )
    is_dynamic = isinstance(problem.m, Dim)
    most = min(tallest, tuning.DYNAMIC_MC // tile.mr) if is_dynamic else ceil_div(tiles, down)
    config = _config(problem, tile, most, ceil_div(panels, across), kc)
    packs_a = a_is_far and problem.a_is_transposed and across < panels and not is_dynamic
    packs_a = packs_a or problem.rounds_a
    return replace(config, nc=config.task_columns, prefetches_a=True, packs_a=packs_a)


def _blocks_for_quantized(problem: GemmProblem, machine: Machine, tile: RegisterTile) -> GemmConfig:
    """Chooses the blocks if B is quantized: one panel is widened into L1, a little at a time."""
    assert problem.k_unit is not None
    _, panels = _counts(problem, tile)
    if problem.form is Form.GROUPS:
        kc = KBlocks(problem.loops, tuning.GROUP_B_BYTES // tile.nr).even_kc()
        mc = tuning.GROUP_MC
    else:
        kc = max(tuning.L1_BYTES // (4 * tile.nr), tuning.LEAST_DEQUANTIZED_KC)
        kc = min(kc // problem.k_unit * problem.k_unit, round_up(problem.k, problem.k_unit))
        mc = tuning.DYNAMIC_MC
    work = estimate(problem.m * problem.n) * problem.k
    shares = max(min(tuning.GEMM_TASKS, work // tuning.LEAST_PACKING_TASK_WORK), 1)
    config = _config(problem, tile, mc // tile.mr, ceil_div(panels, shares), kc)
    if problem.form is Form.GROUPS:
        return replace(config, lead=tile.mr, resumes=True)
    if estimate(problem.n) >= tuning.FAR_ROWS:
        return replace(config, lead=2 * tile.mr)
    return replace(config, lead=None, defers_epilogue=True)


def _blocks_for_nonzeros(problem: GemmProblem, machine: Machine, tile: RegisterTile) -> GemmConfig:
    """Chooses the blocks if A is sparse. With enough rows, each task lists those of its own."""
    run = int(problem.loops[-1].size)
    most_kc = max(tuning.SPARSE_B_BYTES // (4 * tile.nr * LISTING_WIDTH), 1) * LISTING_WIDTH
    kc = round_up(ceil_div(run, ceil_div(run, most_kc)), LISTING_WIDTH)
    mc = max(machine.scratch // (4 * (problem.k + tile.nr)), tuning.SPARSE_MC)
    own_mc = min(mc, 2 * tuning.SPARSE_MC)
    lists_own = isinstance(problem.m, Dim) or problem.m >= tuning.SPARSE_ENOUGH_BLOCKS * own_mc
    panels = _counts(problem, tile)[1] if lists_own else 1
    config = _config(problem, tile, own_mc if lists_own else mc, panels, kc)
    return replace(config, lead=tuning.SPARSE_LEAD_ROWS, packs_a=lists_own, resumes=True)


_BLOCKS = {
    Form.PREPACKED: _blocks_for_ready_b,
    Form.IN_PLACE: _blocks_for_ready_b,
    Form.PACKED: _blocks_for_packing,
    Form.DEQUANTIZED: _blocks_for_quantized,
    Form.GROUPS: _blocks_for_quantized,
    Form.NONZEROS: _blocks_for_nonzeros,
}


def scratch_bytes(problem: GemmProblem, config: GemmConfig) -> int:
    """Gives at least the scratch memory that a task takes."""
    element = problem.accumulator
    blocks = KBlocks(problem.loops, config.kc).count
    sizes = [config.mc * config.nc] if blocks != 1 or config.defers_epilogue else []
    if problem.form in (Form.PACKED, Form.DEQUANTIZED, Form.GROUPS):
        sizes.append(config.panels * config.pitch(config.nr, element))
    if config.packs_a and problem.form is Form.NONZEROS:
        sizes.append(int(blocks) * config.list_pitch)
    elif config.packs_a and problem.rounds_a:
        assert config.kc is not None
        sizes.append(3 * per_line(element) ** 2)  # The norms of a few rows, and their scales.
        if problem.form is Form.PREPACKED:
            sizes.append(config.mc * int(blocks) * (config.kc // 2 + 2))
        else:
            rows = config.kc + 1 if problem.a_is_transposed else config.kc // 2 + 2
            sizes.append(rows * odd_lines(config.mc, element))
    elif config.packs_a:
        sizes.append(config.tiles * config.pitch(config.mr, element))
    return sum(size * BYTES[element] + LINE_BYTES for size in sizes)


def check_forced(forced: Mapping[str, int]) -> None:
    """Refuses a size that cannot be forced."""
    for name, size in forced.items():
        if name not in FORCIBLE:
            raise ConfigError(f"a GEMM has no size '{name}': its sizes are {', '.join(FORCIBLE)}")
        if not isinstance(size, int) or not 1 <= size <= FORCIBLE[name]:
            raise ConfigError(f"a GEMM's {name} is from 1 to {FORCIBLE[name]}, and not {size!r}")


def forced_for(problem: GemmProblem, machine: Machine, given: Mapping[str, int]) -> dict[str, int]:
    """Adds to the sizes in ``given`` those of the first ``gemm_config`` that has any."""
    sizes = (problem.batch, problem.m, problem.n, terms_of(problem.loops))
    batch, m, n, k = (None if isinstance(size, Dim) else size for size in sizes)
    for function in GEMM_CONFIGS["gemm"]:
        with users_code(f"the GEMM config {title_of(function)}"):
            forced = function(GemmShape(batch, m, n, k, problem.element, machine.lanes))
        if isinstance(forced, Mapping):
            check_forced(forced)
            return {**forced, **given}
        if forced is not None:
            raise ConfigError(f"{title_of(function)} must return a dict of sizes, or None")
    return dict(given)


def _with_forced(problem: GemmProblem, config: GemmConfig, forced: Mapping[str, int]) -> GemmConfig:
    """Rounds the forced blocks up to what the tile and the operands allow."""
    if "mc" in forced:
        config = replace(config, mc=round_up(forced["mc"], config.mr))
    if "nc" in forced:
        nc = round_up(forced["nc"], config.nr)
        config = replace(config, nc=nc, task_columns=round_up(config.task_columns, nc))
    if "kc" in forced and problem.k_unit is not None and problem.kc is None:
        most = problem.loops[-1].size if problem.form is Form.NONZEROS else terms_of(problem.loops)
        kc = int(min(forced["kc"], max(bounds(most)[1], 1)))
        config = replace(config, kc=round_up(kc, problem.k_unit))
    return config


def choose(problem: GemmProblem, machine: Machine, forced: Mapping[str, int]) -> GemmConfig:
    """Chooses a config whose scratch memory fits. ``forced`` has some of ``FORCIBLE``."""
    forced = forced_for(problem, machine, forced)
    tile = _tile_for(problem, machine, forced)
    config = _with_forced(problem, _BLOCKS[problem.form](problem, machine, tile), forced)
    while (needed := scratch_bytes(problem, config)) > SCRATCH_BYTES:
        if "mc" in forced or config.tiles == 1:
            raise ConfigError(
                f"a GEMM of {config.tile} {config} needs {needed:,} bytes of scratch memory, "
                f"and a task has {SCRATCH_BYTES:,}"
            )
        fewer = min(math.ceil(config.tiles * SCRATCH_BYTES / needed), config.tiles - 1)
        config = replace(config, mc=_config(problem, tile, fewer, 1, None).mc)
    return config

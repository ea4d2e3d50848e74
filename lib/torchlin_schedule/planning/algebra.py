"""Plans the composites of linear algebra. Each works on stacks of f64 or complex128 matrices."""

from __future__ import annotations

from torchlin_ir.size import Size, bounds, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import COMPLEX
from torchlin_schedule.graph.expression import Expr, complex_part, loads, permuted, regrouped, views
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.algebra.cholesky import Cholesky
from torchlin_schedule.kernels.algebra.few_columns import SolveFewColumns
from torchlin_schedule.kernels.algebra.jacobi import Orthogonalize
from torchlin_schedule.kernels.algebra.lu import Lu, SolveTriangular, SwapRows
from torchlin_schedule.kernels.algebra.matrix import Layout
from torchlin_schedule.kernels.algebra.qr import Householder, TimesQ
from torchlin_schedule.kernels.algebra.spectra import WORK_ROWS, Eigenvalues, SingularValues
from torchlin_schedule.kernels.algebra.stacks import MatrixKernel, Operand, Source, Stack
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.values import Lazy

#: Narrower blocks would leave a product too little to do.
_LEAST_WIDTH = 4


class _Stacks:
    """Makes the stacks of one call, in the layout that suits its sizes."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.count, self.rows, self.columns = call.tensor(0).shape
        self.parts = 2 if call.tensor(0).expr.element in COMPLEX else 1
        width = max(call.plan.machine.width_of("f64"), _LEAST_WIDTH)
        tensors = (x for x in map(call.scope.__getitem__, call.op.operands) if isinstance(x, Lazy))
        longest = max(bounds(size)[1] for x in tensors for size in x.shape[1:])
        is_small = longest <= tuning.MOST_INTERLEAVED_SIDE
        self.layout = Layout(width, is_small and 2 * estimate(self.count) >= width)

    def new(self, rows: Size, columns: Size, parts: int | None = None) -> Stack:
        return Stack.new(self.layout, parts or self.parts, self.count, rows, columns)

    def source(self, number: int, is_flipped: bool = False) -> Source:
        """Reads a stack of matrices, perhaps transposed; or one of vectors, as single rows."""
        x = self.call.tensor(number)
        expr = x.plain(self.call.plan)
        if not all(view.is_strided for view in views(expr)):
            expr = x.strided(self.call.plan)
        rows, columns = ([], [1]) if len(x.shape) == 2 else ([1], [2])
        axes = [[0], columns, rows] if is_flipped else [[0], rows, columns]
        expr = regrouped(expr, lambda view: view.grouped(axes))
        if expr.element in COMPLEX:
            parts = [complex_part(expr, 0), complex_part(expr, 1)]
        else:
            parts = [expr if expr.element == "f64" else Expr("arith.sitofp", "f64", (expr,))]
        height, width = (x.shape[axis[0]] if axis else 1 for axis in axes[1:])
        is_transposed = any(y.view.stride(1) == 1 != y.view.stride(2) for y in loads(expr))
        return Source(tuple(parts), (self.count, height, width), is_transposed)

    def operand(self, number: int, is_flipped: bool = False) -> Operand:
        source = self.source(number, is_flipped)
        return Operand(source, self.new(*source.shape[1:], len(source.parts)))

    def add(self, kind: str, kernel: MatrixKernel) -> None:
        writes = [x for stack in kernel.stacks() for x in stack.loads]
        tasks = minimum(task_count(kernel.cost), maximum(kernel.items, 1))
        self.call.plan.add(
            Step(kind, kernel, writes, tasks, [str(self.layout)], kernel.a.source.parts)
        )


def _matrices(stack: Stack) -> Lazy:
    real, *imag = stack.loads
    return Lazy(stack.shape, Expr("complex.create", COMPLEX[1], (real, *imag)) if imag else real)


def _vectors(stack: Stack) -> Lazy:
    """Gives matrices of one row as a stack of vectors."""
    return Lazy(stack.shape[::2], permuted(_matrices(stack).expr, [0, 2]))


def _integers(x: Lazy) -> Lazy:
    return Lazy(x.shape, Expr("arith.fptosi", "i64", (x.expr,)))


def _lu(call: Call) -> list[Lazy]:
    s = _Stacks(call)
    kernel = Lu(s.layout, s.operand(0), s.new(1, minimum(s.rows, s.columns), 1))
    s.add("lu", kernel)
    return [_matrices(kernel.a.stack), _integers(_vectors(kernel.pivots))]


def _swap_rows(call: Call) -> list[Lazy]:
    s = _Stacks(call)
    kernel = SwapRows(s.layout, s.operand(0), s.operand(1), **call.settings)
    s.add("swap_rows", kernel)
    return [_matrices(kernel.a.stack)]


def _solve_triangular(call: Call) -> list[Lazy]:
    s = _Stacks(call)
    if not s.layout.is_interleaved and bounds(call.tensor(1).shape[2])[1] <= tuning.FEW_COLUMNS:
        few = SolveFewColumns(s.layout, s.operand(1, is_flipped=True), s.source(0), **call.settings)
        s.add("solve_few_columns", few)
        return [Lazy(call.tensor(1).shape, permuted(_matrices(few.a.stack).expr, [0, 2, 1]))]
    kernel = SolveTriangular(s.layout, s.operand(0), s.operand(1), **call.settings)
    s.add("solve_triangular", kernel)
    return [_matrices(kernel.b.stack)]


def _cholesky(call: Call) -> list[Lazy]:
    s = _Stacks(call)
    kernel = Cholesky(s.layout, s.operand(0, is_flipped=True), s.new(1, s.columns, 1))
    s.add("cholesky", kernel)
    return [_matrices(kernel.a.stack)]


def _householder(call: Call) -> list[Lazy]:
    s = _Stacks(call)
    taus = s.new(1, minimum(s.rows, s.columns))
    room = s.new(s.rows, minimum(s.columns, s.layout.side))
    kernel = Householder(s.layout, s.operand(0), taus, room)
    s.add("householder", kernel)
    return [_matrices(kernel.a.stack), _vectors(taus)]


def _times_q(call: Call) -> list[Lazy]:
    s = _Stacks(call)
    room = s.new(s.rows, minimum(call.tensor(2).shape[1], s.layout.side))
    kernel = TimesQ(s.layout, s.operand(0), s.operand(1), s.operand(2), room, **call.settings)
    s.add("times_q", kernel)
    return [_matrices(kernel.a.stack)]


def _spectrum(name: str, kind: type[Eigenvalues | SingularValues]) -> CompositePlanner:
    def plan(call: Call) -> list[Lazy]:
        s = _Stacks(call)
        values = s.new(1, minimum(s.rows, s.columns), 1)
        length = (2 * maximum(s.rows, s.columns) + 1) * minimum(s.rows * s.columns, 1)
        s.add(name, kind(s.layout, s.operand(0), values, s.new(WORK_ROWS, length), **call.settings))
        return [_vectors(values)]

    return plan


def _orthogonalize(call: Call) -> list[Lazy]:
    s = _Stacks(call)
    kernel = Orthogonalize(s.layout, s.operand(0), s.new(1, 1, 1), call.size(1), **call.settings)
    s.add("orthogonalize", kernel)
    return [_matrices(kernel.a.stack), _integers(_vectors(kernel.unfinished))]


COMPOSITES: dict[str, CompositePlanner] = {
    "lu": _lu,
    "swap_rows": _swap_rows,
    "solve_triangular": _solve_triangular,
    "cholesky": _cholesky,
    "householder": _householder,
    "times_q": _times_q,
    "eigenvalues": _spectrum("eigenvalues", Eigenvalues),
    "singular_values": _spectrum("singular_values", SingularValues),
    "orthogonalize": _orthogonalize,
}

"""Writes at indices."""

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.control import branch
from torchlin_conversion.builders.gather import coordinates, look_up, require_all
from torchlin_conversion.builders.scatter import Update, put_along, put_points
from torchlin_conversion.builders.slicing import by_axis, narrow
from torchlin_conversion.builders.state import is_state, written
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, clamp
from torchlin_ir.size import Size

_KINDS = {"none": "replace", "add": "sum", "mul": "product"}


def _with_shape(updates: Tensor, shape: Shape) -> Tensor:
    if updates.rank != len(shape):
        raise Misfit(f"the updates {updates} need rank {len(shape)}")
    pairs = zip(updates.shape, shape, strict=True)
    return updates.sized(
        [same_size(a, b, "the sizes of the updates and their places") for a, b in pairs]
    )


@lowers("onnx.ScatterElements", "onnx.Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    how = Update(_KINDS.get(reduction, reduction))
    return put_along(x, indices, _with_shape(updates, indices.shape), axis, how)


@lowers("onnx.ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    columns, points = coordinates(indices, x.shape), indices.shape[:-1]
    updates = _with_shape(updates, [*points, *x.shape[len(columns) :]])
    return put_points(x, 0, columns, points, updates, Update(_KINDS.get(reduction, reduction)))


def _write_in_turn(cache: Tensor, new: Tensor, starts: Tensor, axis: int, wraps: bool) -> Tensor:
    """A piece for each sequence, or for each of its positions if they wrap around."""
    room, length = cache.shape[axis], new.shape[axis]
    pieces = length if wraps else 1

    def piece(n: Size) -> tuple[Tensor, Shape]:
        b, step = n // pieces, n % pieces
        part, start = narrow(new, 0, b, 1), clamp(starts[b], 0, room - length)
        if wraps:
            part, start = narrow(part, axis, step, 1), (starts[b] % room + step) % room
        return part, by_axis([0, axis], [b, start.size], [0] * cache.rank)

    return written(cache, cache.shape[0] * pieces, piece)


@lowers("onnx.TensorScatter")
def tensor_scatter(
    cache: Tensor,
    new: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    axis = cache.axis(axis)
    if axis == 0 or mode not in ("linear", "circular") or new.rank != cache.rank:
        raise Refusal(f"{new} cannot be written along axis {axis} in the mode '{mode}'")
    room, length = cache.shape[axis], new.shape[axis]
    new = _with_shape(new, [*cache.shape[:axis], length, *cache.shape[axis + 1 :]])
    starts = full(cache.shape[:1], 0, I64) if starts is None else starts.to(I64)
    starts = _with_shape(starts, cache.shape[:1]).sized(cache.shape[:1])
    message = "the update does not fit the cache"
    require(Scalar.of(length) <= room, message)
    if mode == "linear":
        require_all(lambda start: (start >= 0) & (start <= room - length), starts, message=message)
    if is_state(cache):
        return _write_in_turn(cache, new, starts, axis, mode == "circular")

    def element(at: list[Size], old: Scalar, start: Scalar) -> Scalar:
        offset = at[axis] - start if mode == "linear" else (at[axis] - start % room) % room
        place = [*at[:axis], offset, *at[axis + 1 :]]
        return branch((offset >= 0) & (offset < length), lambda: [new[place]], lambda: [old])[0]

    return look_up(cache.shape, cache.dtype, [(cache, range(cache.rank)), (starts, [0])], element)

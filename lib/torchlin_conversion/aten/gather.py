"""Reads at indices."""

from torchlin_conversion.builders import indexing
from torchlin_conversion.builders.gather import take, take_along
from torchlin_conversion.builders.reshape import flatten, reshape
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.registry import lowers


@lowers("aten.embedding")
def embedding(table: Tensor, indices: Tensor, *_for_gradients: int) -> Tensor:
    return take(table, indices, 0, negative=False)


@lowers("aten.index_select")
def index_select(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    rows = take(x if x.rank else flatten(x), flatten(indices), dim, negative=False)
    return rows if x.rank else reshape(rows, [])


@lowers("aten.gather")
def gather(x: Tensor, dim: int, indices: Tensor, _sparse_grad: bool) -> Tensor:
    if 0 in indices.shape:
        return full(indices.shape, 0, x.dtype)
    source, at = (t if t.rank else flatten(t) for t in (x, indices))
    return reshape(take_along(source, at, dim, negative=False), indices.shape)


@lowers("aten.take")
def take_flat(x: Tensor, indices: Tensor) -> Tensor:
    return take(flatten(x), indices, 0)


@lowers("aten.index.Tensor", "aten.index.Tensor_hacked_twin", "aten._unsafe_index.Tensor")
def index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return indexing.index(x, indices)

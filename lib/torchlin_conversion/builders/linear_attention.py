"""Linear attention: a matrix of state for each head, which every token decays and updates.

S = decay * S
S += outer(key, beta * (value - S.T @ key))      without beta, just outer(key, value)
out = S.T @ query
"""

from __future__ import annotations

import operator
from typing import NamedTuple

from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import squeeze, swap_axes, unsqueeze
from torchlin_conversion.builders.slicing import insert, narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.size import Size


class Tokens(NamedTuple):
    """Each is [batch, token, head of the state, row, feature]. Only ``query`` has several rows."""

    query: Tensor
    key: Tensor
    value: Tensor
    #: A factor for each feature of the key.
    decay: Tensor | None = None
    #: It has one feature.
    beta: Tensor | None = None


def _updated(state: Tensor, token: Tokens) -> Tensor:
    if token.decay is not None:
        state = elementwise(operator.mul, state, swap_axes(token.decay, 2, 3))
    update = token.value
    if token.beta is not None:
        recalled = matmul(token.key, state)
        update = elementwise(lambda b, v, r: b * (v - r), token.beta, update, recalled)
    return elementwise(lambda s, k, u: s + k * u, state, swap_axes(token.key, 2, 3), update)


def linear_attention(state: Tensor, tokens: Tokens, keeps_states: bool = False) -> list[Tensor]:
    """Gives the outputs, shaped as the queries, and the last state, [batch, head, key, value].

    With ``keeps_states``, the state after each token follows, as [batch, token, head, key, value].
    """
    given = {name: x for name, x in tokens._asdict().items() if x is not None}

    def body(state: Tensor, *operands: Tensor) -> list[Tensor]:
        batch, length, heads, rows, _ = operands[0].shape

        def step(t: Size, out: Tensor, state: Tensor, *states: Tensor) -> list[Tensor]:
            parts = (squeeze(narrow(x, 1, t, 1), 1) for x in operands)
            token = Tokens(**dict(zip(given, parts, strict=True)))
            state = _updated(state, token)
            place = [0, t, 0, 0, 0]
            out = insert(out, unsqueeze(matmul(token.query, state), 1), place)
            return [out, state, *(insert(x, unsqueeze(state, 1), place) for x in states)]

        out = full([batch, length, heads, rows, state.shape[3]], 0, state.dtype)
        states = [full([batch, length, *state.shape[1:]], 0, state.dtype)] if keeps_states else []
        return for_loop(length, [out, state, *states], step)

    flags = {"decays": "decay" in given, "corrects": "beta" in given, "keeps_states": keeps_states}
    return composite("linear_attention", body, state, *given.values(), **flags)

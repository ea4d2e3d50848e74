"""RNN, GRU and LSTM as loops. PyTorch's decompositions would unroll them, and fix their length."""

from torchlin_conversion.builders import recurrent as build
from torchlin_conversion.builders.reshape import squeeze, swap_axes, unsqueeze
from torchlin_conversion.builders.slicing import concat, narrow
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal
from torchlin_ir.maths.activations import sigmoid
from torchlin_ir.maths.functions import tanh
from torchlin_ir.scalar import maximum


def _cell(kind: str, weight: Tensor, bias: Tensor | None, shrink: Tensor | None) -> build.Cell:
    if kind == "gru":
        return build.gru_cell(weight, bias, sigmoid, tanh, reset_first=True)
    recur = build.projection(weight, bias)
    if kind != "lstm":
        return build.plain_cell(recur, tanh if kind == "tanh" else lambda a: maximum(a, 0))
    cell = build.lstm_cell(recur, "ifco", [sigmoid, tanh, tanh])
    if shrink is None:
        return cell
    project = build.projection(shrink)

    def projected(*arguments: Tensor) -> list[Tensor]:
        h, c = cell(*arguments)
        return [project(h), c]

    return projected


def _run(
    kind: str, x: Tensor, states: list[Tensor], weights: list[Tensor], biased: bool, reverse: bool
) -> list[Tensor]:
    """One layer in one direction. The weights end with the biases, then a projection, if any."""
    outer, inner = weights[2:4] if biased else (None, None)
    cell = _cell(kind, weights[1], inner, weights[-1] if len(weights) % 2 else None)
    return build.recurrence(build.projection(weights[0], outer)(x), states, cell, reverse)


@lowers("aten.lstm.input", kind="lstm")
@lowers("aten.gru.input", kind="gru")
@lowers("aten.rnn_tanh.input", kind="tanh")
@lowers("aten.rnn_relu.input", kind="relu")
def layers(
    x: Tensor,
    hx: Tensor | list[Tensor],
    params: list[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    *,
    kind: str,
) -> tuple[Tensor, ...]:
    if dropout and train and num_layers > 1:
        raise Refusal("dropout between layers is not supported", "call model.eval() first")
    ways, initial = 1 + bidirectional, hx if isinstance(hx, list) else [hx]
    each, finals = len(params) // (num_layers * ways), []
    y = swap_axes(x, 0, 1) if batch_first else x
    for first in range(0, num_layers * ways, ways):
        outputs = []
        for n in range(first, first + ways):
            states = [squeeze(narrow(state, 0, n, 1), 0) for state in initial]
            output, *states = _run(
                kind, y, states, params[n * each :][:each], has_biases, n > first
            )
            outputs.append(output)
            finals.append([unsqueeze(state, 0) for state in states])
        y = concat(outputs, 2)
    stacked = [concat(states, 0) for states in zip(*finals, strict=True)]
    return tuple(t.to(x.dtype) for t in (swap_axes(y, 0, 1) if batch_first else y, *stacked))

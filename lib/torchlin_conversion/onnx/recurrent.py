"""RNN, GRU and LSTM."""

from collections.abc import Callable, Sequence
from typing import Any

from torchlin_conversion.builders import recurrent as build
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.recurrent import Activation
from torchlin_conversion.builders.reduce import any_true
from torchlin_conversion.builders.reshape import permute, squeeze, swap_axes, unsqueeze
from torchlin_conversion.builders.slicing import concat, narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.onnx.qlinear import dynamic_quantize_mat_mul
from torchlin_conversion.operands import Floats
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths import activations as nonlinear
from torchlin_ir.maths.functions import expm1, tanh
from torchlin_ir.scalar import Scalar, clamp, maximum, where

#: Each function, then the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Scalar], tuple[float, ...]]] = {
    "relu": (lambda x: maximum(x, 0), ()),
    "tanh": (tanh, ()),
    "sigmoid": (nonlinear.sigmoid, ()),
    "affine": (lambda x, a, b: x * a + b, (1.0, 0.0)),
    "leakyrelu": (lambda x, a: where(x < 0, x * a, x), (0.01,)),
    "thresholdedrelu": (lambda x, a: where(x > a, x, 0), (1.0,)),
    "scaledtanh": (lambda x, a, b: tanh(x * b) * a, (1.0, 1.0)),
    "hardsigmoid": (lambda x, a, b: clamp(x * a + b, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, a: where(x < 0, expm1(x) * a, x), (1.0,)),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "softplus": (nonlinear.softplus, ()),
}
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_REVERSED = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _activations(
    kind: str, ways: int, names: list[str] | None, alphas: Floats, betas: Floats, clip: float | None
) -> list[list[Activation]]:
    """For each direction. Functions that take an alpha or a beta use up those lists in order."""
    each, left = len(_DEFAULTS[kind]), [iter(alphas), iter(betas)]
    names = names or _DEFAULTS[kind] * ways
    if len(names) < each * ways or any(name.lower() not in _ACTIVATIONS for name in names):
        raise Refusal(f"activations must name {each * ways} known functions, not {names}")

    def bound(position: int, name: str) -> Activation:
        function, defaults = _ACTIVATIONS[name.lower()]
        parameters = list(map(next, left, defaults))
        if clip is None or position % each == 2:  # As in ONNX Runtime, the cell is not clipped.
            return lambda x: function(x, *parameters)
        return lambda x: function(clamp(x, -clip, clip), *parameters)

    functions = [bound(*pair) for pair in enumerate(names)]
    return [functions[way * each :][:each] for way in range(ways)]


def _row(x: Tensor | None, way: int, ways: int) -> Any:
    if x is None:
        return None
    if not x.rank:
        raise Refusal(f"{x} has no axis for the directions")
    same_size(x.shape[0], ways, "the numbers of directions in an input and in the attribute")
    return squeeze(narrow(x, 0, way, 1), 0)


def _results(
    runs: Sequence[Sequence[Tensor]], lengths: Tensor | None, layout: bool
) -> list[Tensor]:
    """Stacks the directions. As in ONNX Runtime, the states of an empty sequence are 0."""
    y, *states = (
        concat([unsqueeze(x, -3) for x in group], -3) for group in zip(*runs, strict=True)
    )
    if lengths is not None:
        require(
            ~any_true(elementwise(lambda n: (n < 0) | (n > y.shape[0]), lengths)),
            "a sequence length is out of range",
        )
        ends = unsqueeze(lengths, 1)
        states = [elementwise(lambda a, end: where(end == 0, 0, a), x, ends) for x in states]
    if not layout:
        return [y, *states]
    return [permute(y, [2, 0, 1, 3]), *(swap_axes(x, 0, 1) for x in states)]


@lowers("onnx.RNN", kind="RNN")
@lowers("onnx.GRU", kind="GRU")
@lowers("onnx.LSTM", kind="LSTM")
def layer(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    *,
    kind: str,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: bool = False,
    activations: list[str] | None = None,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    clip: float | None = None,
    linear_before_reset: bool = False,
    input_forget: bool = False,
) -> tuple[Tensor, ...]:
    if direction not in _REVERSED:
        raise Refusal(f"the direction {direction!r} is not known")
    if {x.rank, w.rank, r.rank} != {3}:
        raise Misfit("X, W and R must have rank 3")
    ways, runs = len(_REVERSED[direction]), []
    hidden = same_size(r.shape[2], hidden_size or r.shape[2], "hidden_size and the size of R")
    given = [x, initial_h, initial_c][: 3 if kind == "LSTM" else 2]
    steps, *initial = (swap_axes(t, 0, 1) if t and layout else t for t in given)
    assert steps is not None
    functions = _activations(
        kind, ways, activations, activation_alpha or [], activation_beta or [], clip
    )
    for way, (reverse, f) in enumerate(zip(_REVERSED[direction], functions, strict=True)):
        outward, inward, bias, peep, *states = (_row(t, way, ways) for t in (w, r, b, p, *initial))
        outer, inner = build.gates(bias, 2) if bias else (None, None)
        if kind == "GRU":
            cell = build.gru_cell(inward, inner, f[0], f[1], False, linear_before_reset)
        elif kind == "LSTM":
            cell = build.lstm_cell(build.projection(inward, inner), "iofc", f, peep, input_forget)
        else:
            cell = build.plain_cell(build.projection(inward, inner), f[0])
        states = [state or full([steps.shape[1], hidden], 0, x.dtype) for state in states]
        inputs = build.projection(outward, outer)(steps)
        runs.append(build.recurrence(inputs, states, cell, reverse, sequence_lens))
    return tuple(t.to(x.dtype) for t in _results(runs, sequence_lens, layout))


def _quantized_projection(
    parts: Sequence[Tensor], bias: Tensor | None, way: int, ways: int
) -> Callable[[Tensor], Tensor]:
    """``parts`` holds the weights, their scales and their zero points."""
    weight, scale, zero = (_row(part, way, ways) for part in parts)
    return lambda x: dynamic_quantize_mat_mul(x, weight, scale, zero, bias)


@lowers("com.microsoft.DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    sequence_lens: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    activations: list[str] | None = None,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    clip: float | None = None,
    input_forget: bool = False,
) -> tuple[Tensor, ...]:
    """The input is quantized as a whole, and the hidden state anew in each step."""
    if direction not in _REVERSED or {x.rank, w.rank, r.rank} != {3}:
        raise Refusal("the direction must be a known one, and X, W and R must have rank 3")
    ways, runs = len(_REVERSED[direction]), []
    hidden = same_size(r.shape[1], hidden_size or r.shape[1], "hidden_size and the size of R")
    functions = _activations(
        "LSTM", ways, activations, activation_alpha or [], activation_beta or [], clip
    )
    for way, (reverse, f) in enumerate(zip(_REVERSED[direction], functions, strict=True)):
        bias, peep, *states = (_row(t, way, ways) for t in (b, p, initial_h, initial_c))
        outer, inner = build.gates(bias, 2) if bias else (None, None)
        recur = _quantized_projection([r, r_scale, r_zero], inner, way, ways)
        cell = build.lstm_cell(recur, "iofc", f, peep, input_forget)
        states = [state or full([x.shape[1], hidden], 0, x.dtype) for state in states]
        inputs = _quantized_projection([w, w_scale, w_zero], outer, way, ways)(x)
        runs.append(build.recurrence(inputs, states, cell, reverse, sequence_lens))
    return tuple(_results(runs, sequence_lens, layout=False))

"""Fourier transforms, window functions and the mel filter bank."""

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.conversions import as_pairs, from_pairs
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.fourier import cosine_window, divided, fourier
from torchlin_conversion.builders.reshape import squeeze, unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, F64, DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, maximum, where
from torchlin_ir.size import Size


def _numbers(x: Tensor, axis: int) -> Tensor:
    """Reads a signal whose last axis has one part, or a real and an imaginary one."""
    if x.rank < 2 or x.shape[-1] not in (1, 2) or axis == x.rank - 1:
        raise Refusal(f"{x} needs a last axis of static size 1 or 2, which is not transformed")
    x = x.to(x.dtype.accumulator)
    return squeeze(x, -1) if x.shape[-1] == 1 else from_pairs(x)


def _parts(x: Tensor, dtype: DType) -> Tensor:
    return (as_pairs(x) if x.dtype.is_complex else unsqueeze(x, -1)).to(dtype)


@lowers("onnx.DFT", default_axis=1)
@lowers("onnx.DFT", since=20, default_axis=-2)
def dft(
    x: Tensor,
    dft_length: Size | None = None,
    axis: int | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
    default_axis: int,
) -> Tensor:
    axis = x.axis(default_axis if axis is None else axis)
    if dft_length is None and inverse and onesided:
        dft_length = 2 * (x.shape[axis] - 1)
    result = fourier(_numbers(x, axis), axis, dft_length, inverse, onesided)
    if inverse:
        result = divided(result, Scalar.of(result.shape[axis], x.dtype.accumulator))
    return _parts(result, x.dtype)


@lowers("onnx.STFT")
def stft(
    x: Tensor,
    frame_step: Size,
    window: Tensor | None = None,
    frame_length: Size | None = None,
    *,
    onesided: bool = True,
) -> Tensor:
    if x.rank not in (2, 3) or (window is not None and window.rank != 1):
        raise Misfit("the signal must be [batch, length, 1 or 2], and the window a vector")
    x = x if x.rank == 3 else unsqueeze(x, 2)  # PyTorch's exporter omits the last axis.
    batch, samples, parts = x.shape
    length = (window or x).shape[0 if window else 1] if frame_length is None else frame_length
    if window is not None:
        length = same_size(length, window.shape[0], "frame_length and the length of the window")
    fits = (Scalar.of(frame_step) >= 1) & (Scalar.of(length) >= 1) & (Scalar.of(length) <= samples)
    require(fits, "the step and the length of a frame must be positive, and the frame must fit")
    wide = x.dtype.accumulator

    def sample(n: Size, frame: Size, k: Size, part: Size) -> Scalar:
        value = x[n, frame * frame_step + k, part].to(wide)
        return value if window is None else value * window[k].to(wide)

    frames = generate([batch, (samples - length) // frame_step + 1, length, parts], wide, sample)
    return _parts(fourier(_numbers(frames, 2), 2, half=onesided), x.dtype)


@lowers("onnx.HannWindow", weights=[0.5, -0.5])
@lowers("onnx.HammingWindow", weights=[25 / 46, -21 / 46])
@lowers("onnx.BlackmanWindow", weights=[0.42, -0.5, 0.08])
def window_function(
    size: Size, *, periodic: bool = True, output_datatype: DType = F32, weights: list[float]
) -> Tensor:
    return cosine_window(size, periodic, weights, output_datatype)


@lowers("onnx.HammingWindow", since=29)
def hamming_window(
    size: Size,
    *,
    periodic: bool = True,
    output_datatype: DType = F32,
    alpha: float = 0.54,
    beta: float = 0.46,
) -> Tensor:
    return cosine_window(size, periodic, [alpha, -beta], output_datatype)


@lowers("onnx.MelWeightMatrix")
def mel_weight_matrix(
    bands: Size,
    dft_length: Size,
    sample_rate: Scalar,
    lower_edge_hertz: Scalar,
    upper_edge_hertz: Scalar,
    *,
    output_datatype: DType = F32,
) -> Tensor:
    require((Scalar.of(bands) >= 0) & (Scalar.of(dft_length) >= 0), "a size is negative")

    def edge(n: Size) -> Scalar:
        """The frequency bin of point ``n``. Points are evenly spaced in log(1 + hertz / 700)."""
        low, high = (functions.log1p(f.to(F64) / 700) for f in (lower_edge_hertz, upper_edge_hertz))
        hertz = functions.expm1(low + (high - low) / (bands + 2) * n) * 700
        return functions.floor(hertz * (dft_length + 1) / sample_rate.to(F64))

    def weight(k: Size, band: Size) -> Scalar:
        here, (left, peak, right) = Scalar.of(k, F64), (edges[band + n] for n in range(3))
        slope = where(here < peak, (here - left) / (peak - left), (right - here) / (right - peak))
        return where(here == peak, 1, maximum(slope, 0))

    edges = generate([bands + 2], F64, edge)
    return generate([dft_length // 2 + 1, bands], output_datatype, weight)

"""DequantizePacked: the block formats of GGUF files."""

from collections.abc import Callable

from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F16, F32, I8, I16, I32, U8, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size, product

_IQ4 = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
_TWICE_E2M1 = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]


class _Block:
    """Reads the fields of one block, by their offset in bytes."""

    def __init__(self, blocks: Tensor, number: Size) -> None:
        self.blocks, self.number = blocks, number

    def bits(self, at: Size, first: Size = 0, count: int = 8) -> Scalar:
        byte = self.blocks[self.number, at].to(I32)
        return (byte >> Scalar.of(first).to(I32)) & (2**count - 1)

    def signed(self, at: Size) -> Scalar:
        return self.bits(at).to(I8).to(F32)

    def _word(self, at: int) -> Scalar:
        return self.bits(at) | self.bits(at + 1) << 8

    def half(self, at: int) -> Scalar:
        return self._word(at).to(I16).bitcast(F16).to(F32)

    def single(self, at: int) -> Scalar:
        return (self._word(at) | self._word(at + 2) << 16).bitcast(F32)

    def plane(self, at: int, j: Size, width: int, count: int) -> Scalar:
        """Field ``j``, of ``count`` bits. Runs of ``width`` bytes hold their low bits first."""
        run = width * 8 // count
        return self.bits(at + j // run * width + j % width, j % run // width * count, count)

    def five_bits(self, at: int, j: Size) -> Scalar:
        return self.plane(at + 4, j, 16, 4) | self.plane(at, j, 1, 1) << 4

    def k_value(self, j: Size, number: Scalar) -> Scalar:
        """For Q4_K and Q5_K, in which each 32 elements have a scale and a minimum of 6 bits."""
        group = j // 32 % 4

        def field(at: int, first: int) -> Scalar:
            late = self.bits(12 + group, first, 4) | self.bits(at + group, 6, 2) << 4
            return where(j < 128, self.bits(at + group, 0, 6), late).to(F32)

        return self.half(0) * field(4, 0) * number.to(F32) - self.half(2) * field(8, 4)


def _q2_k(b: _Block, j: Size) -> Scalar:
    scale, least = b.bits(j // 16, 0, 4).to(F32), b.bits(j // 16, 4, 4).to(F32)
    return b.half(80) * scale * b.plane(16, j, 32, 2).to(F32) - b.half(82) * least


def _q3_k(b: _Block, j: Size) -> Scalar:
    scale = (b.plane(96, j // 16, 8, 4) | b.plane(104, j // 16, 4, 2) << 4) - 32
    number = (b.plane(32, j, 32, 2) | b.plane(0, j, 32, 1) << 2) - 4
    return b.half(108) * scale.to(F32) * number.to(F32)


def _q6_k(b: _Block, j: Size) -> Scalar:
    number = (b.plane(0, j, 64, 4) | b.plane(128, j, 32, 2) << 4) - 32
    return b.half(208) * b.signed(192 + j // 16) * number.to(F32)


def _mxfp4(b: _Block, j: Size) -> Scalar:
    exponent = b.bits(0)
    half_scale = where(exponent < 2, exponent.like(1 << 21) << (exponent & 1), (exponent - 1) << 23)
    return half_scale.bitcast(F32) * Tensor.constant(_TWICE_E2M1, F32)[b.plane(1, j, 16, 4)]


#: For each format: the elements and the bytes of a block, and its element ``j``.
_FORMATS: dict[str, tuple[int, int, Callable[[_Block, Size], Scalar]]] = {
    "q4_0": (32, 18, lambda b, j: b.half(0) * (b.plane(2, j, 16, 4) - 8).to(F32)),
    "q4_1": (32, 20, lambda b, j: b.half(0) * b.plane(4, j, 16, 4).to(F32) + b.half(2)),
    "q5_0": (32, 22, lambda b, j: b.half(0) * (b.five_bits(2, j) - 16).to(F32)),
    "q5_1": (32, 24, lambda b, j: b.half(0) * b.five_bits(4, j).to(F32) + b.half(2)),
    "q8_0": (32, 34, lambda b, j: b.half(0) * b.signed(2 + j)),
    "q8_1": (32, 36, lambda b, j: b.half(0) * b.signed(4 + j)),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, lambda b, j: b.k_value(j, b.plane(16, j, 32, 4))),
    "q5_k": (
        256,
        176,
        lambda b, j: b.k_value(j, b.plane(48, j, 32, 4) | b.plane(16, j, 32, 1) << 4),
    ),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda b, j: b.single(0) * b.signed(4 + j)),
    "iq4_nl": (32, 18, lambda b, j: b.half(0) * Tensor.constant(_IQ4, F32)[b.plane(2, j, 16, 4)]),
    "mxfp4": (32, 17, _mxfp4),
}


@lowers("onnx.DequantizePacked")
def dequantize_packed(x: Tensor, *, format: str, shape: Ints, output_dtype: DType = F32) -> Tensor:
    family, _, name = format.partition(":")
    if family != "gguf" or name not in _FORMATS:
        raise Refusal(
            f"the format {format!r} is not supported", f"these are: {', '.join(_FORMATS)}"
        )
    elements, size, element = _FORMATS[name]
    if x.dtype is not U8 or not shape or min(shape) < 0 or shape[-1] % elements:
        raise Refusal(f"it needs bytes, and a shape whose last size is a multiple of {elements}")
    count = product(shape) // elements
    blocks = reshape(x, [count, size])
    values = generate([count, elements], output_dtype, lambda n, j: element(_Block(blocks, n), j))
    return reshape(values, shape)

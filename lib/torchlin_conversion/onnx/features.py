"""Preparation of numeric features, as scikit-learn's exporter writes it."""

import numpy as np

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.containers import Maps
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.distance import vector_norm
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import require_all, take
from torchlin_conversion.builders.reduce import MAX, reduce
from torchlin_conversion.builders.reshape import flatten, reshape, unsqueeze
from torchlin_conversion.builders.scores import require_samples
from torchlin_conversion.builders.slicing import concat, pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Floats, Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, I64
from torchlin_ir.errors import Refusal
from torchlin_ir.maths.functions import is_nan
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size, maximum, product


@lowers("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    return take(unsqueeze(x, 0) if x.rank == 1 else x, flatten(indices), -1, negative=False)


@lowers("ai.onnx.ml.Binarizer")
def binarizer(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    compared = x if x.dtype.is_float else x.to(F32)
    return elementwise(lambda element: element > threshold, compared, dtype=x.dtype)


@lowers("ai.onnx.ml.Scaler")
def scaler(x: Tensor, *, offset: Floats, scale: Floats) -> Tensor:
    wide = x if x.dtype.is_float else x.to(F32)
    shift, factor = (Tensor.constant(v, F32).to(wide.dtype) for v in (offset, scale))
    return elementwise(lambda a, b, c: (a - b) * c, wide, shift, factor, dtype=F32)


@lowers("ai.onnx.ml.Imputer")
def imputer(
    x: Tensor,
    *,
    imputed_value_floats: Floats | None = None,
    imputed_value_int64s: Ints | None = None,
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    values = imputed_value_floats if x.dtype.is_float else imputed_value_int64s
    if not values:
        raise Refusal(f"it has no imputed values for the type of {x}")
    require(x.rank > 0, "the input has no axis of features")
    if len(values) > 1:
        width = same_size(x.shape[-1], len(values), "the numbers of features and of imputed values")
        x = x.sized([*x.shape[:-1], width])
    hole = replaced_value_float if x.dtype.is_float else replaced_value_int64

    def filled(a: Scalar, value: Scalar) -> Scalar:
        return where(is_nan(a) if np.isnan(hole) else a == hole, value, a)

    return elementwise(filled, x, Tensor.constant(values, x.dtype))


@lowers("ai.onnx.ml.Normalizer")
def normalizer(x: Tensor, *, norm: str = "MAX") -> Tensor:
    """MAX divides by the largest element, whatever its sign. A row whose divisor is 0 stays."""
    if norm not in ("MAX", "L1", "L2"):
        raise Refusal("it needs the norm MAX, L1 or L2")
    require_samples(x)
    x = x.to(F32)
    if norm == "MAX":
        divisor = reduce(x, [-1], MAX, keep=True)
    else:
        divisor = vector_norm(x, int(norm[1]), [-1], keep=True)
    return elementwise(lambda a, b: where(b == 0, a, a / b), x, divisor)


@lowers("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(x: Tensor, *, cats_int64s: Ints, zeros: bool = True) -> Tensor:
    categories = Tensor.constant(cats_int64s, I64)
    hits = elementwise(lambda a, b: a.to(I64) == b, unsqueeze(x, -1), categories, dtype=F32)
    if not zeros:
        require_all(lambda n: n > 0, reduce(hits, [-1], MAX), message="a category is unknown")
    return hits


@lowers("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(*inputs: Tensor, inputdimensions: Ints) -> Tensor:
    """Each input is cut, or filled with zeros, to its number of features."""
    if len(inputs) != len(inputdimensions):
        raise Refusal("it needs a number of features for each input")
    require(all(x.rank for x in inputs), "an input has no axis of features")
    rows = (unsqueeze(x, 0) if x.rank == 1 else x for x in inputs)
    flat = [reshape(x, [x.shape[0], product(x.shape[1:])]).to(F32) for x in rows]
    pairs = zip(flat, inputdimensions, strict=True)
    return concat([pad(x, [0, 0], [0, width - x.shape[1]]) for x, width in pairs], 1)


@lowers("ai.onnx.ml.DictVectorizer")
def dict_vectorizer(
    x: Tensor, *, int64_vocabulary: Ints | None = None, string_vocabulary: list[str] | None = None
) -> Tensor:
    """The map is an input of the model, which the caller has laid out as this very row."""
    if x.shape != (1, len(int64_vocabulary or string_vocabulary or ())):
        raise Refusal("its operand must be a map that is an input of the model")
    return x


@lowers("ai.onnx.ml.ZipMap")
def zip_map(
    x: Tensor,
    *,
    classlabels_int64s: Ints | None = None,
    classlabels_strings: list[str] | None = None,
) -> Maps:
    keys = classlabels_int64s or classlabels_strings
    if not keys:
        raise Refusal("it needs labels")
    require_samples(x)
    same_size(x.shape[-1], len(keys), "the numbers of scores and of labels")
    return Maps(unsqueeze(x, 0) if x.rank == 1 else x, keys)


def _one_of(tensor: Tensor | None, floats: Floats | None, ints: Ints | None, what: str) -> Tensor:
    lists = [Tensor.constant(v, t) for v, t in ((floats, F32), (ints, I64)) if v is not None]
    given = lists if tensor is None else [tensor, *lists]
    if len(given) != 1:
        raise Refusal(f"it needs exactly one attribute with {what}")
    return flatten(given[0])


@lowers("ai.onnx.ml.LabelEncoder", since=2)
def label_encoder(
    x: Tensor,
    *,
    keys_tensor: Tensor | None = None,
    keys_floats: Floats | None = None,
    keys_int64s: Ints | None = None,
    values_tensor: Tensor | None = None,
    values_floats: Floats | None = None,
    values_int64s: Ints | None = None,
    default_tensor: Tensor | None = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "",
) -> Tensor:
    """``default_string`` goes only with values that are strings, and those are refused."""
    keys = _one_of(keys_tensor, keys_floats, keys_int64s, "keys")
    values = _one_of(values_tensor, values_floats, values_int64s, "values")
    if keys.shape != values.shape:
        raise Refusal("it needs as many keys as values")
    plain = default_float if values.dtype.is_float else default_int64
    default = Scalar.of(plain if default_tensor is None else default_tensor.item(), values.dtype)

    def encode(*at: Size) -> Scalar:
        def look(n: Size, found: Scalar) -> list[Scalar]:
            same = keys[n] == x[at]
            same = same | (is_nan(keys[n]) & is_nan(x[at])) if x.dtype.is_float else same
            return [where(same, values[n], found)]

        return for_loop(keys.shape[0], [default], look)[0]

    return generate(x.shape, values.dtype, encode)


def _grams(pool: Ints, starts: Ints, columns: Ints) -> dict[int, tuple[Tensor, Tensor]]:
    """For each length: the n-gram of each output column, and whether the column has one."""
    found, used, width = {}, 0, max(columns) + 1
    for length, (start, end) in enumerate(zip(starts, [*starts[1:], len(pool)], strict=True), 1):
        count, rest = divmod(end - start, length)
        if rest or not 0 <= start <= end <= len(pool) or used + count > len(columns):
            raise Refusal("ngram_counts does not fit the pool")
        grams, has = np.zeros((width, length), np.int64), np.zeros(width, bool)
        grams[columns[used : used + count]] = np.reshape(pool[start:end], (count, length))
        has[columns[used : used + count]] = True
        found[length], used = (Tensor.constant(grams), Tensor.constant(has)), used + count
    return found


def _occurrences(x: Tensor, row: list[Size], gram: list[Scalar], most_skipped: int) -> Scalar:
    def with_gap(skipped: Size, before: Scalar) -> list[Scalar]:
        def at(start: Size, total: Scalar) -> list[Scalar]:
            same = Scalar.of(True)
            for n, token in enumerate(gram):
                same &= x[[*row, start + n * (skipped + 1)]].to(I64) == token
            return [total + same.to(I64)]

        return for_loop(maximum(x.shape[-1] - (len(gram) - 1) * (skipped + 1), 0), [before], at)

    return for_loop(most_skipped + 1 if len(gram) > 1 else 1, [0], with_gap)[0]


@lowers("onnx.TfIdfVectorizer")
def tf_idf_vectorizer(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_int64s: Ints,
    weights: Floats | None = None,
) -> Tensor:
    width = max(ngram_indexes, default=-1) + 1
    if mode not in ("TF", "IDF", "TFIDF") or max_skip_count < 0:
        raise Refusal("its mode or its max_skip_count is invalid")
    require_samples(x)
    if min(ngram_indexes, default=-1) < 0 or len(set(ngram_indexes)) != len(ngram_indexes):
        raise Refusal("ngram_indexes must be distinct and not negative")
    if weights is not None and len(weights) != len(ngram_indexes):
        raise Refusal("it needs a weight for each n-gram")
    by_column = np.ones(width)
    by_column[ngram_indexes] = 1 if mode == "TF" or weights is None else weights
    factors = Tensor.constant(by_column, F32)
    pools = _grams(pool_int64s, ngram_counts, ngram_indexes)

    def score(*at: Size) -> Scalar:
        *row, column = at
        count = Scalar.of(0)
        for length, (grams, has) in pools.items():
            if min_gram_length <= length <= max_gram_length:
                gram = [grams[column, n] for n in range(length)]
                count += where(has[column], _occurrences(x, row, gram, max_skip_count), 0)
        return (count > 0 if mode == "IDF" else count).to(F32) * factors[column]

    return generate([*x.shape[:-1], width], F32, score)

"""The forms of Linalg that only other tools write: right on the schedule, or refused by name."""

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch_mlir import ir

from support.host import HOST
from support.with_mlir import compile_text
from torchlin.compiler.scheduling import planned
from torchlin.errors import CheckError, CompileError
from torchlin_ir import emit
from torchlin_schedule.machine import Machine

RANDOM = np.random.default_rng(0)
#: IREE's own compiler gives wrong values for these, unless they are guarded.
both_back_ends = pytest.mark.parametrize(
    "schedule", [True, pytest.param(False, marks=pytest.mark.full)]
)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def plan(text, machine=HOST):
    module = ir.Module.parse(text, emit.new_context())
    return planned(module.operation, machine)


def kinds(text):
    return [step.kind for step in plan(text).steps]


@both_back_ends
@pytest.mark.parametrize(
    "place", ["(i, i)", "(i, 2)", "(3 - i, i floordiv 2)", "(i ceildiv 2, 0)", "(1, 1)"]
)
def test_a_generic_that_writes_part_of_its_output(place, schedule):
    compiled = compile_text(
        f"""func.func @main(%v: tensor<4xf32>, %m: tensor<4x4xf32>) -> tensor<4x4xf32> {{
      %r = linalg.generic {{iterator_types = ["parallel"],
                            indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> {place}>]}}
          ins(%v : tensor<4xf32>) outs(%m : tensor<4x4xf32>) {{
      ^bb0(%a: f32, %o: f32):
        %s = arith.addf %a, %o : f32
        linalg.yield %s : f32
      }} -> tensor<4x4xf32>
      return %r : tensor<4x4xf32> }}""",
        schedule=schedule,
    )
    v, m = floats(4), floats(4, 4)
    wanted, before = m.copy(), m.copy()
    index = place.replace("i ceildiv 2", "(i + 1) // 2").replace("floordiv", "//")
    for i in range(4):
        wanted[eval(index)] += v[i]
    assert_array_equal(compiled(v, m), wanted)
    assert_array_equal(m, before)


@both_back_ends
def test_affine_indices_with_negative_operands(schedule):
    indices = ["(d - 7) mod 5", "(d - 7) floordiv 3 + 3", "(d - 7) ceildiv 3 + 3", "15 - d"]
    reads = "\n".join(
        f"""%k{n} = affine.apply affine_map<(d) -> ({index})>(%i)
        %v{n} = tensor.extract %x[%k{n}] : tensor<16xf32>"""
        for n, index in enumerate(indices)
    )
    types = ", ".join(["tensor<16xf32>"] * 4)
    compiled = compile_text(
        f"""#m = affine_map<(i) -> (i)>
    func.func @main(%x: tensor<16xf32>) -> ({types}) {{
      %e = tensor.empty() : tensor<16xf32>
      %r:4 = linalg.generic {{indexing_maps = [#m, #m, #m, #m], iterator_types = ["parallel"]}}
          outs(%e, %e, %e, %e : {types}) {{
      ^bb0(%a: f32, %b: f32, %c: f32, %d: f32):
        %i = linalg.index 0 : index
        {reads}
        linalg.yield %v0, %v1, %v2, %v3 : f32, f32, f32, f32
      }} -> ({types})
      return %r#0, %r#1, %r#2, %r#3 : {types} }}""",
        schedule=schedule,
    )
    d = np.arange(16, dtype=np.float32)
    wanted = (d - 7) % 5, (d - 7) // 3 + 3, np.ceil((d - 7) / 3) + 3, 15 - d
    assert_array_equal(compiled(d), wanted)


MODES = ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]
NUMPY = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


@pytest.mark.parametrize(
    ("source", "target"), [("f32", "f16"), ("f32", "bf16"), ("f64", "f32"), ("f64", "f16")]
)
def test_the_rounding_mode_of_a_cast(source, target):
    casts = "\n".join(
        f"%{n} = arith.truncf %x {mode} : tensor<?x{source}> to tensor<?x{target}>"
        for n, mode in enumerate(MODES)
    )
    types = ", ".join([f"tensor<?x{target}>"] * 5)
    compiled = compile_text(f"""func.func @main(%x: tensor<?x{source}>) -> ({types}) {{
      {casts}
      return %0, %1, %2, %3, %4 : {types} }}""")
    info = ml_dtypes.finfo(NUMPY[target])
    low = np.array([0, info.smallest_subnormal, 1, 1 + info.eps, 3.5, info.max], NUMPY[target])
    with np.errstate(over="ignore"):
        high = np.nextafter(low, np.array(np.inf, low.dtype))
    gap = np.where(np.isinf(high), float(info.eps) * 2.0 ** (info.maxexp - 1), high - low)
    nudge = 2.0**-30 if source == "f64" and target == "f16" else 2.0**-10
    for part in 0, nudge, 0.5 - nudge, 0.5, 0.5 + nudge:
        x = (low.astype(float) + part * gap.astype(float)).astype(NUMPY[source])
        is_odd = low.view(f"u{low.itemsize}") % 2 == 1
        even = np.where((part > 0.5) | ((part == 0.5) & is_odd), high, low)
        outer, away = high if part else low, high if part >= 0.5 else low
        for sign, wanted in (1, [even, low, outer, low, away]), (-1, [even, outer, low, low, away]):
            got = np.array(compiled(sign * x)).astype(float)
            assert_array_equal(got, sign * np.array(wanted).astype(float))
    special = np.array([np.inf, -np.inf, np.nan], NUMPY[source])
    assert_array_equal(np.array(compiled(special)).astype(float), [special] * 5)


@both_back_ends
def test_named_softmax_after_a_named_exp(schedule):
    compiled = compile_text(
        """!t = tensor<4x8xf32>
    func.func @main(%x: !t) -> !t {
      %e = tensor.empty() : !t
      %a = linalg.exp ins(%x : !t) outs(%e : !t) -> !t
      %r = linalg.softmax dimension(1) ins(%a : !t) outs(%e : !t) -> !t
      return %r : !t }""",
        schedule=schedule,
    )
    x = floats(4, 8)
    assert_allclose(compiled(x), torch.tensor(x).exp().softmax(1), rtol=1e-5)


@both_back_ends
def test_a_parallel_loop_over_tiles(schedule):
    compiled = compile_text(
        """!t = tensor<8x16xf32>
    func.func @main(%x: !t) -> !t {
      %r = scf.forall (%i, %j) = (1, 0) to (8, 16) step (2, 8) shared_outs(%o = %x) -> (!t) {
        %s = tensor.extract_slice %o[%i, %j] [1, 8] [1, 1] : !t to tensor<8xf32>
        %t = math.exp %s : tensor<8xf32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %t into %o[%i, %j] [1, 8] [1, 1] : tensor<8xf32> into !t
        }
      }
      return %r : !t }""",
        schedule=schedule,
    )
    x = floats(8, 16)
    wanted = x.copy()
    wanted[1::2] = np.exp(x[1::2])
    assert_allclose(compiled(x), wanted, rtol=1e-6)


EMBEDDING = """
func.func @main(%table: tensor<?x32xf32>, %ids: tensor<?xi64>) -> tensor<?x32xf32> {{
  %c0 = arith.constant 0 : index
  %n = tensor.dim %ids, %c0 : tensor<?xi64>
  %e = tensor.empty(%n) : tensor<?x32xf32>
  %r = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                        iterator_types = ["parallel", "parallel"]}}
      ins(%ids : tensor<?xi64>) outs(%e : tensor<?x32xf32>) {{
  ^bb0(%id: i64, %o: f32):
    %row = arith.index_cast %id : i64 to index
    %j = linalg.index 1 : index
    %rows = tensor.dim %table, %c0 : tensor<?x32xf32>
    %inside = arith.cmpi ult, %row, %rows : index
    cf.assert %inside, "no such row"
    %v = tensor.extract %table[%row, %j] : tensor<?x32xf32>
    %number = arith.cmpf ord, %v, %v : f32
    {check}
    linalg.yield %v : f32
  }} -> tensor<?x32xf32>
  return %r : tensor<?x32xf32>
}}"""


@pytest.mark.parametrize(
    "check", ['cf.assert %number, "a NaN"', 'scf.if %inside { cf.assert %number, "a NaN" }']
)
def test_assertions_inside_a_generic(check):
    text = EMBEDDING.format(check=check)
    assert "general" not in kinds(text)
    compiled, table = compile_text(text), floats(5, 32)
    table[4, 7] = np.nan
    assert_array_equal(compiled(table, np.int64([3, 0, 3])), table[[3, 0, 3]])
    assert compiled(table, np.int64([])).shape == (0, 32)
    for ids, message in ([1, 2**40], "no such row"), ([-1], "no such row"), ([0, 4], "a NaN"):
        with pytest.raises(CheckError, match=message):
            compiled(table, np.int64(ids))


def test_packing_and_unpacking():
    compiled = compile_text("""!p = tensor<?x3x4x2xf32>
    func.func @main(%x: tensor<5x?xf32>, %e: !p) -> (!p, tensor<5x?xf32>) {
      %fill = arith.constant 9.0 : f32
      %p = linalg.pack %x padding_value(%fill : f32) outer_dims_perm = [1, 0]
          inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %e : tensor<5x?xf32> -> !p
      %u = linalg.unpack %p outer_dims_perm = [1, 0]
          inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %x : !p -> tensor<5x?xf32>
      return %p, %u : !p, tensor<5x?xf32> }""")
    x = floats(5, 7)
    packed, unpacked = compiled(x, floats(2, 3, 4, 2))
    padded = np.pad(x, [(0, 1), (0, 1)], constant_values=9)
    assert_array_equal(packed, padded.reshape(3, 2, 2, 4).transpose(2, 0, 3, 1))
    assert_array_equal(unpacked, x)


def _type(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


#: For each op: the shapes of its operands, and its sum over windows as einsum spells it.
QUANTIZED = {
    "quantized_matmul": ((9, 40), (40, 33), "mk,kn->mn"),
    "quantized_batch_matmul": ((2, 9, 40), (2, 40, 33), "bmk,bkn->bmn"),
    "conv_2d_nchw_fchw_q": ((1, 8, 7, 9), (16, 8, 3, 2), "nchwij,fcij->nfhw"),
    "conv_2d_nhwc_hwcf_q": ((2, 7, 9, 8), (3, 2, 8, 16), "nhwcij,ijcf->nhwf"),
    "conv_2d_nhwc_fhwc_q": ((1, 7, 9, 8), (16, 3, 2, 8), "nhwcij,fijc->nhwf"),
    "conv_2d_ngchw_gfchw_q": ((1, 2, 8, 7, 9), (2, 16, 8, 3, 2), "ngchwij,gfcij->ngfhw"),
    "conv_2d_nhwgc_gfhwc_q": ((1, 7, 9, 2, 8), (2, 16, 3, 2, 8), "nhwgcij,gfijc->nhwgf"),
    "depthwise_conv_2d_nhwc_hwc_q": ((1, 7, 9, 16), (3, 2, 16), "nhwcij,ijc->nhwc"),
    "depthwise_conv_2d_nhwc_hwcm_q": ((1, 7, 9, 8), (3, 2, 8, 2), "nhwcij,ijcm->nhwcm"),
}


@pytest.mark.parametrize(
    "name",
    [x if n % 3 == 0 else pytest.param(x, marks=pytest.mark.full) for n, x in enumerate(QUANTIZED)],
)
def test_quantized_named_ops(name):
    *shapes, sums = QUANTIZED[name]
    x, w = (RANDOM.integers(-128, 128, shape, np.int8) for shape in shapes)
    cells, steps = x.astype(np.int32) - 5, ""
    if "conv" in name:
        axes = sums.index("h"), sums.index("w")
        cells = np.lib.stride_tricks.sliding_window_view(cells, (3, 2), axes)
        cells = cells.take(range(0, 5, 2), axes[0])
        steps = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}"
    wanted = np.einsum(sums, cells, w.astype(np.int32) + 3)
    a, b, out = _type(x.shape, "i8"), _type(w.shape, "i8"), _type(wanted.shape, "i32")
    text = f"""func.func @main(%x: {a}, %start: {out}) -> {out} {{
      %w = arith.constant dense<{w.tolist()}> : {b}
      %zx = arith.constant 5 : i32
      %zw = arith.constant -3 : i32
      %r = linalg.{name} {steps} ins(%x, %w, %zx, %zw : {a}, {b}, i32, i32)
          outs(%start : {out}) -> {out}
      return %r : {out} }}"""
    assert "depthwise" in name or any(kind.endswith("_i8") for kind in kinds(text))
    start = RANDOM.integers(-99, 99, wanted.shape, np.int32)
    assert_array_equal(compile_text(text)(x, start), wanted + start)


FMA = """func.func @main(%a: tensor<?xf32>, %c: tensor<?xf32>) -> tensor<?xf32> {
  %r = math.fma %a, %a, %c : tensor<?xf32>
  return %r : tensor<?xf32> }"""


@pytest.mark.skipif(not HOST.has_fma, reason="needs the instruction")
def test_a_fused_multiply_add_rounds_once():
    a = floats(37)
    assert kinds(FMA) == ["elementwise"]
    assert_array_equal(compile_text(FMA)(a, -a * a), a.astype(float) ** 2 - a * a)


def test_the_other_functions_of_math():
    compiled = compile_text("""!t = tensor<8xf32>
    func.func @main(%x: !t, %n: tensor<8xi32>, %h: tensor<8xf16>)
        -> (!t, !t, !t, !t, !t, tensor<8xi1>, tensor<8xi32>, tensor<8xi32>, tensor<8xf16>) {
      %0 = math.round %x : !t
      %1 = math.cbrt %x : !t
      %2 = math.fpowi %x, %n : !t, tensor<8xi32>
      %3 = math.atan2 %x, %1 : !t
      %4 = arith.remf %x, %1 : !t
      %5 = math.isnormal %x : !t
      %6 = math.ipowi %n, %n : tensor<8xi32>
      %7 = arith.ceildivsi %6, %n : tensor<8xi32>
      %8 = arith.addf %h, %h : tensor<8xf16>
      return %0, %1, %2, %3, %4, %5, %6, %7, %8
          : !t, !t, !t, !t, !t, tensor<8xi1>, tensor<8xi32>, tensor<8xi32>, tensor<8xf16> }""")
    x, n = np.float32([-2.5, 0.5, 0.49999997, 27, -8, 1e-40, 3.5, 1e6]), np.int32([3, 1, 2, 4] * 2)
    got = compiled(x, n, n.astype(np.float16))
    root = got[1]
    assert_array_equal(got[0], [-3, 1, 0, 27, -8, 0, 4, 1e6])
    wanted = [np.cbrt(x), x**n, np.arctan2(x, root), np.fmod(x, root), x != x[5], n**n]
    for a, b in zip(got[1:], [*wanted, n ** (n - 1), 2 * n], strict=True):
        assert_allclose(a, b, rtol=1e-6, atol=1e-37)


def test_branches_and_a_loop_over_an_integer():
    compiled = compile_text("""!t = tensor<4xf32>
    func.func @main(%x: !t, %n: i32) -> !t {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      cf.br ^test(%x, %zero : !t, i32)
    ^test(%a: !t, %i: i32):
      %more = arith.cmpi slt, %i, %n : i32
      cf.cond_br %more, ^step, ^done
    ^step:
      %b = arith.addf %a, %a : !t
      %next = arith.addi %i, %one : i32
      cf.br ^test(%b, %next : !t, i32)
    ^done:
      %r = scf.for %j = %zero to %n step %one iter_args(%c = %a) -> (!t) : i32 {
        %d = arith.addf %c, %x : !t
        scf.yield %d : !t
      }
      return %r : !t }""")
    x = np.float32([1, 2, 3, 4])
    assert_array_equal(compiled(x, 3), 11 * x)
    assert_array_equal(compiled(x, 0), x)


def test_computed_elements_and_sizes():
    compiled = compile_text("""
    func.func @main(%x: tensor<?xf32>, %sizes: tensor<2xi32>) -> (tensor<?x?xf32>, tensor<3xi32>) {
      %p = tensor.pad %x low[2] high[1] {
      ^bb0(%i: index):
        %n = arith.index_cast %i : index to i32
        %f = arith.sitofp %n : i32 to f32
        tensor.yield %f : f32
      } : tensor<?xf32> to tensor<?xf32>
      %r = tensor.reshape %p(%sizes) : (tensor<?xf32>, tensor<2xi32>) -> tensor<?x?xf32>
      %g = tensor.generate {
      ^bb0(%i: index):
        %v = tensor.extract %x[%i] : tensor<?xf32>
        tensor.yield %v : f32
      } : tensor<3xf32>
      %b = tensor.bitcast %g : tensor<3xf32> to tensor<3xi32>
      return %r, %b : tensor<?x?xf32>, tensor<3xi32> }""")
    x = np.float32([7, 8, 9])
    padded, raw = compiled(x, np.int32([2, 3]))
    assert_array_equal(padded, [[0, 1, 7], [8, 9, 5]])
    assert_array_equal(raw, x.view(np.int32))


def test_integers_with_a_sign_in_their_type():
    compiled = compile_text("""func.func @main(%x: tensor<?xui8>) -> tensor<?xui8> {
      %a = tensor.bitcast %x : tensor<?xui8> to tensor<?xi8>
      %b = arith.addi %a, %a : tensor<?xi8>
      %r = tensor.bitcast %b : tensor<?xi8> to tensor<?xui8>
      return %r : tensor<?xui8> }""")
    assert_array_equal(compiled(np.uint8([100, 3])), np.uint8([200, 6]), strict=True)


def test_a_scan_with_any_region():
    compiled = compile_text("""!t = tensor<3x5xf32>
    func.func @main(%x: !t, %first: tensor<3xf32>) -> (!t, tensor<3xf32>) {
      %r:2 = tm_tensor.scan dimension(1) inclusive(false) ins(%x : !t)
          outs(%x, %first : !t, tensor<3xf32>) {
      ^bb0(%total: f32, %new: f32):
        %d = arith.subf %total, %new : f32
        tm_tensor.yield %d : f32
      } -> !t, tensor<3xf32>
      return %r#0, %r#1 : !t, tensor<3xf32> }""")
    x, first = floats(3, 5), floats(3)
    wanted = np.subtract.accumulate(np.c_[first, x[:, :-1]], 1)
    totals, last = compiled(x, first)
    assert_array_equal(totals, wanted)
    assert_array_equal(last, wanted[:, -1])


REFUSED = {
    "the op tensor.gather": """
      func.func @main(%x: tensor<4xf32>, %i: tensor<2x1xi32>) -> tensor<2x1xf32> {
        %r = tensor.gather %x[%i] gather_dims([0])
            : (tensor<4xf32>, tensor<2x1xi32>) -> tensor<2x1xf32>
        return %r : tensor<2x1xf32> }""",
    "the call of 'main'": """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
        %r = call @main(%x) : (tensor<4xf32>) -> tensor<4xf32>
        return %r : tensor<4xf32> }""",
    "the type tensor<4xi4>": """func.func @main(%x: tensor<4xi8>) -> tensor<4xi8> {
        %a = arith.trunci %x : tensor<4xi8> to tensor<4xi4>
        %b = arith.muli %a, %a : tensor<4xi4>
        %r = arith.extsi %b : tensor<4xi4> to tensor<4xi8>
        return %r : tensor<4xi8> }""",
    "math.fma on a CPU without": FMA,
}


@pytest.mark.parametrize("what", REFUSED)
def test_what_no_kernel_does_is_refused_by_name(what):
    with pytest.raises(CompileError, match=f"(?s)cannot take {what}.*schedule=False"):
        plan(REFUSED[what], Machine(4, 16))

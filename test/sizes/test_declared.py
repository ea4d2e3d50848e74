"""What Torch IR declares about its dynamic sizes is checked."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import torchlin

_TYPES = "!any = !torch.vtensor<[?],f32>\n!four = !torch.vtensor<[4],f32>\n"
_NEG = "torch.aten.neg %x : !any -> !any"


def compiled(tmp_path, text):
    (tmp_path / "model.mlir").write_text(_TYPES + text)
    return torchlin.compile(tmp_path / "model.mlir", threads=1)


def ones(size):
    return np.ones(size, np.float32)


NARROWING = {
    "result": "%y = torch.aten.neg %x : !any -> !four",
    "cast": f"%n = {_NEG}\n%y = torch.tensor_static_info_cast %n : !any to !four",
    "call": """%c = torch.tensor_static_info_cast %x : !any to !four
        %y = func.call @negated(%c) : (!four) -> !four""",
    "return": '%y = torch.operator "onnx.Neg"(%x) : (!any) -> !four',
    "builtin": """%n = torch.operator "onnx.Neg"(%x) : (!any) -> !four
        %t = torch_c.to_builtin_tensor %n : !four -> tensor<4xf32>
        %y = torch_c.from_builtin_tensor %t : tensor<4xf32> -> !four""",
    "region": """%true = torch.constant.bool true
        %y = torch.prim.If %true -> (!four) {
          %n = torch.operator "onnx.Neg"(%x) : (!any) -> !four
          torch.prim.If.yield %n : !four
        } else {
          %n = torch.aten.neg %x : !any -> !four
          torch.prim.If.yield %n : !four
        }""",
    "foreign region": """%y = scf.execute_region -> !four {
          %n = torch.operator "onnx.Neg"(%x) : (!any) -> !four
          scf.yield %n : !four
        }""",
}


@pytest.mark.parametrize("name", NARROWING)
def test_a_type_that_narrows_a_size_is_checked(name, tmp_path):
    model = compiled(
        tmp_path,
        f"""func.func private @negated(%x: !four) -> !four {{
          %y = torch.aten.neg %x : !four -> !four
          return %y : !four
        }}
        func.func @main(%x: !any) -> !four {{ {NARROWING[name]}\nreturn %y : !four }}""",
    )
    assert_array_equal(model(ones(4)), -ones(4))
    for size in 0, 3, 5:
        with pytest.raises(torchlin.TorchlinError, match="must have size 4"):
            model(ones(size))


@pytest.mark.parametrize(
    ("first", "second", "fitting", "unfit"),
    [
        ("s0", "s1", [(9, 0), (64, 5)], [(8, 1), (65, 1), (9, 6)]),
        ("s0", "s0", [(9, 9)], [(9, 10)]),
        ("s0 * 2 + 1", "s0 - 1", [(19, 8)], [(20, 8), (17, 7), (19, 9)]),
        ("s0 + s1", "s0", [(12, 9), (14, 9)], [(15, 9), (10, 11)]),
        ("s0 floordiv 2", "s0", [(4, 9)], [(5, 9)]),
        ("s0 * s1", "s1", [(18, 2), (0, 0)], [(19, 2), (16, 2), (1, 0)]),
    ],
)
def test_symbols_are_checked(first, second, fitting, unfit, tmp_path):
    model = compiled(
        tmp_path,
        f"""func.func @main(%x: !any, %z: !any) -> !any {{
          %n = torch.symbolic_int "n" {{min_val = 9, max_val = 64}} : !torch.int
          %m = torch.symbolic_int "m" {{min_val = 0, max_val = 5}} : !torch.int
          torch.bind_symbolic_shape %x, [%n, %m], affine_map<()[s0, s1] -> ({first})> : !any
          torch.bind_symbolic_shape %z, [%n, %m], affine_map<()[s0, s1] -> ({second})> : !any
          %y = {_NEG}
          return %y : !any
        }}""",
    )
    for sizes in fitting:
        assert_array_equal(model(*map(ones, sizes)), -ones(sizes[0]))
    for sizes in unfit:
        with pytest.raises(torchlin.TorchlinError, match=r"'[nm]'"):
            model(*map(ones, sizes))

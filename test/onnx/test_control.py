"""If, Loop, Scan, sequences and optionals, against ONNX Runtime."""

import numpy as np
import pytest

import torchlin
from onnx import TensorProto, helper
from support.with_onnx import assert_same, model, node, reference
from torchlin.errors import InputError, RunError
from torchlin_conversion.builders.slicing import insert, narrow
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.report import LoweringError
from torchlin_ir.extensions import temporary_extensions
from torchlin_ir.size import Size

F32, I64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
CONSTANTS = {"zero": np.int64(0), "one": np.int64(1), "first": np.array([0]), "true": True}


def graph(nodes, outputs, **inputs):
    """A subgraph. Each input has an element type, or a whole type."""

    def declare(name, kind):
        if isinstance(kind, int):
            return helper.make_tensor_value_info(name, kind, [] if name in ("i", "go") else None)
        return helper.make_value_info(name, kind)

    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    return helper.make_graph(nodes, "body", [declare(*item) for item in inputs.items()], results)


def body(nodes, outputs, **carried):
    """The body of a Loop; ``on`` is its condition, unless ``outputs`` starts with another."""
    return graph([node("Identity", "go", "on"), *nodes], outputs, i=I64, go=BOOL, **carried)


def sequence_of(element, shape=None):
    return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, shape))


def agree(proto, *calls):
    """One compiled model gives ONNX Runtime's results for each list of inputs."""
    compiled = torchlin.compile(proto, threads=1)
    for inputs in calls:
        inputs = [x if x is None or isinstance(x, list) else np.asarray(x) for x in inputs]
        got = compiled(*inputs)
        assert_same(got if isinstance(got, tuple) else (got,), reference(proto, inputs))
    return compiled


def test_branches_may_differ_in_size_and_use_outer_values():
    inner = node(
        "If", "d", "e",
        then_branch=graph([node("Neg", "x", "n")], "n"),
        else_branch=graph([node("Concat", "x x x", "m", axis=1)], "m"),
    )  # fmt: skip
    outer = node(
        "If", "c",
        then_branch=graph([node("Concat", "x x", "t", axis=0)], "t"),
        else_branch=graph([inner], "e"),
    )  # fmt: skip
    inputs = {"x": X, "c": np.array(True), "d": np.array([True])}
    proto = model([outer, node("Shape", "y", "s")], inputs, outputs="y s", shapes={"x": ["n", 3]})
    agree(
        proto, (X, True, np.array([True])), *((X[:1], False, np.array([d])) for d in (True, False))
    )


def squeeze_if_one_row():
    return [
        node("Shape", "x", "rows", end=1),
        node("Equal", "rows one", "c"),
        node(
            "If", "c",
            then_branch=graph([node("Squeeze", "x first", "t")], "t"),
            else_branch=graph([node("Identity", "x", "e")], "e"),
        ),
    ]  # fmt: skip


def test_a_condition_on_static_sizes_selects_one_branch():
    proto = model(squeeze_if_one_row(), {"x": X}, CONSTANTS, shapes={"x": ["n", 3]})
    assert torchlin.compile(proto, [X[:1]])(X[:1]).shape == (3,)
    assert "scf.if" not in str(torchlin.lower(proto, [X]))


def test_branches_of_different_rank_are_refused_with_a_way_out():
    proto = model(squeeze_if_one_row(), {"x": X}, CONSTANTS, shapes={"x": ["n", 3]})
    with pytest.raises(LoweringError, match=r"differ in rank.*\n.*hint: make the condition"):
        torchlin.lower(proto)


def test_counted_loop_carries_and_stacks():
    steps = [
        node("Cast", "i", "f", to=F32),
        node("Add", "a f", "a2"),
        node("Concat", "b a2", "b2", axis=0),
        node("Mul", "a2 x", "row"),
    ]
    loop = node(
        "Loop", "n true x x", "y grown rows", body=body(steps, "on a2 b2 row", a=F32, b=F32)
    )
    proto = model([loop], {"x": X, "n": np.array(3)}, CONSTANTS, outputs="y grown rows")
    compiled = agree(proto, (X, 4), (X, 1))
    for count in 0, -2:
        assert_same(compiled(X, np.array(count)), [X, X, np.zeros((0, 2, 3), np.float32)])


def test_loop_ends_on_its_condition_or_its_limit():
    steps = [
        node("Add", "a a", "a2"),
        node("ReduceSum", "a2", "sum", keepdims=0),
        node("Less", "sum bound", "more"),
        node("Identity", "i", "number"),
    ]
    loop = node("Loop", "n c x", "y sums numbers", body=body(steps, "more a2 sum number", a=F32))
    inputs = {"x": X, "n": np.array(3), "c": np.array(True), "bound": np.array(0, np.float32)}
    proto = model([loop], inputs, outputs="y sums numbers", shapes={"x": ["rows", 3]})
    big = np.float32(1e4)
    agree(proto, (X, 2**62, True, big), (X[:1], 3, True, big), (X, 5, True, np.float32(0)))


@pytest.mark.full
def test_nested_loops_stack_rows_whose_size_is_found_inside():
    inner = node("Loop", "n _ a", "a2 all", body=graph(
        [node("Identity", "go2", "on2"), node("Add", "b x", "b2"), node("Neg", "b", "r")],
        "on2 b2 r", j=helper.make_tensor_type_proto(I64, []),
        go2=helper.make_tensor_type_proto(BOOL, []), b=F32,
    ))  # fmt: skip
    steps = [inner, node("NonZero", "all", "places")]
    loop = node("Loop", "m _ x", "y z", body=body(steps, "on a2 places", a=F32))
    inputs = {"x": X, "m": np.array(3), "n": np.array(2)}
    agree(model([loop], inputs, outputs="y z"), (X, 3, 2), (X, 1, 4))


@pytest.mark.parametrize("shape", [[2, 3], ["n", "m"]], ids=["static", "dynamic"])
def test_several_carried_tensors_keep_apart(shape):
    """Each of these meets a fault in IREE unless it is guarded: see ``iree_faults``."""
    steps = [node("Add", "a b", "a2"), node("Mul", "a b", "b2")]
    nodes = [
        node("Softmax", "x", "p"),
        node("Neg", "x", "q"),
        node("Loop", "n _ p q", "u v", body=body(steps, "on a2 b2", a=F32, b=F32)),
        node(
            "If", "c", "r s",
            then_branch=graph([node("Sub", "u v", "t1"), node("Abs", "v", "t2")], "t1 t2"),
            else_branch=graph([node("Identity", "v", "e1"), node("Neg", "u", "e2")], "e1 e2"),
        ),
        node("Add", "r p", "y"),
        node("ArgMax", "p", "best"),
    ]  # fmt: skip
    inputs = {"x": X, "n": np.array(3), "c": np.array(True)}
    proto = model(nodes, inputs, outputs="y s best", shapes={"x": shape})
    agree(proto, (X, 3, True), (X, 2, False), (X, 0, True))


@pytest.mark.full
@pytest.mark.parametrize("rows", [2, "n"])
def test_a_step_does_not_see_what_the_last_wrote_over_outer_values(rows):
    steps = [
        node("Unsqueeze", "i axes", "at"),
        node("Gather", "x i", "row"),
        node("Unsqueeze", "row first", "update"),
        node("ScatterND", "p at update", "a"),
        node("Concat", "q update", "b", axis=0),
        node("Expand", "at width", "places"),
        node("ScatterElements", "r places update", "c", reduction="add"),
        node("Loop", "n _ s", "d", body=graph(
            [node("Identity", "go2", "on2"), node("ScatterND", "t at update", "t2")], "on2 t2",
            j=helper.make_tensor_type_proto(I64, []),
            go2=helper.make_tensor_type_proto(BOOL, []), t=F32,
        )),
    ]  # fmt: skip
    outer = [
        node(op, "x", name) for op, name in zip(["Neg", "Exp", "Sqrt", "Log"], "pqrs", strict=True)
    ]
    loop = node("Loop", "n _", "ya yb yc yd", body=body(steps, "on a b c d"))
    constants = {**CONSTANTS, "axes": [0, 1], "width": [1, 3]}
    inputs = {"x": X, "n": np.array(2)}
    proto = model([*outer, loop], inputs, constants, outputs="ya yb yc yd", shapes={"x": [rows, 3]})
    agree(proto, (X, 2))


def test_a_step_may_insert_into_an_outer_value():
    steps = [node("PutRow", "p x i", "a", domain="test")]
    nodes = [node("Neg", "x", "p"), node("Loop", "n _", body=body(steps, "on a"))]
    proto = model(nodes, {"x": X, "n": np.array(2)})
    proto.opset_import.append(helper.make_opsetid("test", 1))
    with temporary_extensions():

        @torchlin.lowers("test.PutRow")
        def put_row(target: Tensor, source: Tensor, row: Size) -> Tensor:
            return insert(target, narrow(source, 0, row, 1), [row, 0])

        compiled = torchlin.compile(proto)
    assert_same(compiled(X, np.array(2)), [np.array([[X[0], -X[1]], [-X[0], X[1]]])])


@pytest.mark.full
def test_a_stacked_result_may_not_change_its_shape():
    steps = [node("Concat", "a x", "a2", axis=0), node("Neg", "a", "row")]
    loop = node("Loop", "n _ x", "y rows", body=body(steps, "on a2 row", a=F32))
    compiled = torchlin.compile(model([loop], {"x": X, "n": np.array(3)}, outputs="y rows"))
    assert_same(compiled(X, np.array(1))[1], [-X[None]])
    with pytest.raises(RunError, match="changes its shape"):
        compiled(X, np.array(2))


def test_scan_honours_axes_and_directions():
    steps = [node("Add", "s u", "t"), node("Mul", "t v", "s2"), node("Neg", "s2", "r")]
    scan = node(
        "Scan", "s0 a b", "y p q", num_scan_inputs=2,
        body=graph(steps, "s2 t r", s=F32, u=F32, v=F32),
        scan_input_axes=[-1, 0], scan_input_directions=[1, 0],
        scan_output_axes=[1, 0], scan_output_directions=[0, 1],
    )  # fmt: skip
    inputs = {"s0": X[:, 0].copy(), "a": X, "b": X.T.copy()}
    proto = model([scan], inputs, outputs="y p q", shapes={"a": [2, "n"], "b": ["n", 2]})
    agree(proto, inputs.values(), (inputs["s0"], X[:, :1].copy(), inputs["b"][:1]))


@pytest.mark.full
def test_scan_of_opset_8_has_a_batch_and_lengths():
    steps = graph([node("Add", "s u", "s2"), node("Neg", "s2", "r")], "s2 r", s=F32, u=F32)
    scan = node("Scan", "n s0 x", "y rows", num_scan_inputs=1, directions=[1], body=steps)
    inputs = {"n": np.array([3, 2]), "s0": X[:, :1].copy(), "x": X[..., None]}
    agree(model([scan], inputs, outputs="y rows", opset=8), inputs.values())


def test_a_loop_builds_a_sequence_of_any_length():
    steps = [
        node("Add", "i one", "count"),
        node("Unsqueeze", "count first", "end"),
        node("Slice", "x first end", "part"),
        node("SequenceInsert", "parts part zero", "more"),
    ]
    nodes = [
        node("SequenceEmpty", "", "none"),
        node("Loop", "n _ none", "all", body=body(steps, "on more", parts=sequence_of(F32))),
        node("ConcatFromSequence", "all", "joined", axis=0),
        node("SequenceAt", "all k", "picked"),
        node("SequenceErase", "all k", "rest"),
        node("SequenceLength", "rest", "length"),
    ]
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    inputs = {"x": x, "n": np.array(3), "k": np.array(0)}
    proto = model(nodes, inputs, CONSTANTS, outputs="all joined picked rest length")
    compiled = agree(proto, (x, 4, -3), (x, 1, 0), (x, 3, 2))
    with pytest.raises(RunError, match="outside the sequence"):
        compiled(x, np.array(2), np.array(2))


def test_sequences_of_known_length_leave_no_loop():
    nodes = [
        node("SplitToSequence", "x", "columns", axis=1, keepdims=0),
        node("SequenceErase", "columns one", "two"),
        node("SequenceMap", "two x", "mapped", body=graph(
            [node("MatMul", "u w", "r")], "r", u=F32, w=F32
        )),
        node("ConcatFromSequence", "mapped", axis=-1, new_axis=1),
    ]  # fmt: skip
    proto = model(nodes, {"x": X}, CONSTANTS, outputs="y mapped")
    assert "scf." not in str(torchlin.lower(proto))
    mapped = [X[:, 0] @ X, X[:, 2] @ X]
    assert_same(torchlin.compile(proto)(X), [np.stack(mapped, -1), mapped])


@pytest.mark.full
def test_split_and_map_over_a_dynamic_axis():
    nodes = [
        node("SplitToSequence", "x two", "pairs"),
        node("SplitToSequence", "x lengths", "parts"),
        node("SplitToSequence", "x", "rows", keepdims=0),
        node("SequenceMap", "rows", "negated", body=graph([node("Neg", "u", "r")], "r", u=F32)),
        node("ConcatFromSequence", "negated", axis=1, new_axis=1),
    ]
    x = np.arange(15, dtype=np.float32).reshape(5, 3)
    proto = model(
        nodes, {"x": x, "lengths": np.array([1, 4])}, {"two": np.int64(2)},
        outputs="pairs parts y", shapes={"x": ["n", 3], "lengths": ["m"]},
    )  # fmt: skip
    compiled = torchlin.compile(proto)
    for rows, lengths in (x, [1, 0, 4]), (x[:2], [2]):
        pairs, parts = (
            np.split(rows, range(2, len(rows), 2)),
            np.split(rows, np.cumsum(lengths)[:-1]),
        )
        assert_same(compiled(rows, np.array(lengths)), [pairs, parts, -rows.T])


def test_sequence_and_optional_inputs_survive_saving(tmp_path):
    choice = node(
        "If", "has", "longer",
        then_branch=graph(
            [node("OptionalGetElement", "extra", "e"), node("SequenceInsert", "items e", "t")], "t"
        ),
        else_branch=graph([node("Identity", "items", "same")], "same"),
    )  # fmt: skip
    nodes = [node("OptionalHasElement", "extra", "has"), choice, node("Identity", "extra", "echo")]
    proto = model(nodes, {}, outputs="longer has echo")
    matrix = helper.make_tensor_type_proto(F32, [None, 3])
    proto.graph.input.append(helper.make_value_info("items", sequence_of(F32, [None, 3])))
    proto.graph.input.append(
        helper.make_value_info("extra", helper.make_optional_type_proto(matrix))
    )
    agree(proto, ([X, X[:1]], X), ([X[:1]], None)).save(tmp_path / "m.vmfb")
    loaded = torchlin.load(tmp_path / "m.vmfb")
    assert_same(loaded(extra=X, items=[]), [[X], np.array(True), X])
    with pytest.raises(InputError, match=r"must hold arrays of float32\[\?, 3\]"):
        loaded([X.T], None)


def test_missing_rules_are_reported_from_inside_bodies():
    unknown = [node("NoSuchOp", "x", "t")]
    nodes = [
        node("NorThisOne", "x", "c"),
        node("If", "c", then_branch=graph(unknown, "t"), else_branch=graph(unknown, "t")),
    ]
    with pytest.raises(LoweringError) as caught:
        torchlin.lower(model(nodes, {"x": X}))
    assert {item.op for item in caught.value.refused} == {"onnx.NoSuchOp", "onnx.NorThisOne"}


def test_a_body_with_too_few_inputs_is_refused():
    loop = node("Loop", "n _ x", body=body([], "on"))
    proto = model([loop], {"x": X, "n": np.array(3)})
    with pytest.raises(LoweringError, match="its body takes 2 inputs, not 3"):
        torchlin.lower(proto)

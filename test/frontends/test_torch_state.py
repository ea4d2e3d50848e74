"""State that ``torch.export`` would drop is followed or refused, and the module stays as it was."""

import collections
import copy
import itertools
import random

import numpy as np
import pytest
import torch
from torch import nn

import torchlin
from support.with_torch import Function, assert_same, check
from torchlin.errors import ModelError
from torchlin.frontends import import_model


class Stateful(nn.Module):
    """Calls ``step(self, x)``. The tensors among its attributes are buffers."""

    def __init__(self, step, **attributes):
        super().__init__()
        self.step = step
        for name, value in attributes.items():
            setattr(self, name, nn.Buffer(value) if type(value) is torch.Tensor else value)

    def forward(self, x):
        return self.step(self, x)


def check_stream(module):
    eager, before = copy.deepcopy(module), copy.deepcopy(module.state_dict())
    compiled = torchlin.compile(module, torch.ones(4), threads=1)
    assert_same(module.state_dict(), before)
    session = compiled.session()
    with torch.no_grad():
        for x in torch.randn(3, 4):
            expected = eager(x.clone())
            assert_same([compiled(x), session(x)], [expected] * 2)


def average_through_data(self, x):
    earlier = self.a.data
    self.a.data = 0.9 * self.a + x
    return self.a * 2 + earlier


def assign(self, x):
    self.a = 0.5 * self.a + x
    return self.a + 1


def swap(self, x):
    self.a, self.b = self.b, self.a + x
    return self.a - 3 * self.b


def delay(self, x):
    earlier, self.a = self.a, x
    return earlier


def write_through_data(self, x):
    self.weight.data.add_(x)
    y = x * self.weight.data
    y.data = y.data.round()
    return y


def write_through_a_holder(self, x):
    self.held[0][0].add_(x)
    return x * self.a


def test_assignments_to_weights_are_followed():
    def buffers():
        return {"a": torch.randn(4), "b": torch.randn(4)}

    layers = [Stateful(step, **buffers()) for step in (average_through_data, assign, swap, delay)]
    layers.append(Stateful(write_through_data, weight=nn.Parameter(torch.randn(4))))
    layers.append(holder := Stateful(write_through_a_holder, **buffers()))
    holder.held = [(holder.a,)]
    check_stream(nn.Sequential(*layers))


def test_the_outermost_module_swaps_buffers_that_follow_an_empty_one():
    module = Stateful(swap)
    for name, value in ("none", None), ("a", torch.randn(4)), ("b", torch.randn(4)):
        module.register_buffer(name, value)
    check_stream(module)


def two_layers_with_one_buffer():
    layers = [Stateful(lambda self, x: self.a.add_(x) * 0.5, a=torch.zeros(4)) for _ in range(2)]
    layers[1].a = layers[0].a
    return nn.Sequential(*layers)


def test_one_buffer_under_two_names(tmp_path):
    check_stream(module := two_layers_with_one_buffer())
    torch.export.save(torch.export.export(module, (torch.ones(4),)), tmp_path / "tied.pt2")
    compiled = torchlin.compile(tmp_path / "tied.pt2", threads=1)
    for x in torch.randn(2, 4):
        assert_same(compiled(x), module(x))


def test_an_assignment_to_an_inputs_data():
    def fn(x):
        x.data = x * 2
        return x + 1

    compiled, x = torchlin.compile(Function(fn), torch.ones(2), threads=1), torch.ones(2)
    assert_same([compiled(x), x], [torch.full([2], 3.0), torch.full([2], 2.0)])


def fill_rows(self, x):
    self.rows[self.n] = x
    self.n += 1
    return self.rows.sum(0)


def warm_up(self, x):
    self.n += 1
    return x if self.n < 100 else -x


def toggle(self, x):
    self.n = not self.n
    return x if self.n else -x


def remember(self, x):
    self.items.append(x)
    return sum(self.items)


def count_in_an_item(self, x):
    self.items[0] += 1
    return x * int(self.items[0])


def start_as_none(self, x):
    self.h = x if self.h is None else self.h + x
    return self.h


def keep_the_first(self, x):
    if not hasattr(self, "first"):
        self.first = x.mean()
    return x - self.first


def draw_once(self, x):
    if self.h is None:
        self.h = torch.rand(4)
    return x * self.h


def grow(self, x):
    self.rows = torch.cat([self.rows, x[None]])
    return self.rows.sum(0)


def grow_through_data(self, x):
    self.rows.data = torch.cat([self.rows, x[None]])
    return self.rows.sum(0)


def count_in_an_object(self, x):
    self.items.n += 1
    return x * self.items.n


class Slotted:
    __slots__ = ["n"]

    def __init__(self):
        self.n = 0


def count_in_the_class(self, x):
    type(self.items).calls += 1
    return x * self.items.calls


class Counted:
    calls = 0


steps = 0


def count_in_a_global(x):
    global steps
    steps += 1
    return x * steps


def with_a_buffer_of_none():
    module = Stateful(start_as_none)
    module.register_buffer("h", None)
    return module


def with_a_closure():
    n = 0

    def fn(x):
        nonlocal n
        n += 1
        return x * n

    return Function(fn)


LOST = {
    "position": (lambda: Stateful(fill_rows, rows=torch.zeros(8, 4), n=0), r"self\.0\.n"),
    "late": (lambda: Stateful(warm_up, n=0), r"self\.0\.n"),
    "toggle": (lambda: Stateful(toggle, n=False), r"self\.0\.n"),
    "list": (lambda: Stateful(remember, items=[]), "items"),
    "deque": (lambda: Stateful(remember, items=collections.deque([0, 0], 2)), "items"),
    "dict": (lambda: Stateful(count_in_an_item, items={0: 0}), "items"),
    "array": (lambda: Stateful(count_in_an_item, items=np.zeros(1)), "items"),
    "slots": (lambda: Stateful(count_in_an_object, items=Slotted()), r"items\.n"),
    "class": (lambda: Stateful(count_in_the_class, items=Counted()), r"Counted\.calls"),
    "global": (lambda: Function(count_in_a_global), "steps"),
    "closure": (with_a_closure, "'n'"),
    "iterator": (lambda: Stateful(lambda self, x: x * next(self.n), n=itertools.count()), r"\.n"),
    "python's random": (lambda: Function(lambda x: x * random.random()), "random"),
    "attribute of none": (lambda: Stateful(start_as_none, h=None), r"self\.0\.h"),
    "buffer of none": (with_a_buffer_of_none, r"self\.0\.h"),
    "first input": (lambda: Stateful(keep_the_first), "first"),
    "first draw": (lambda: Stateful(draw_once, h=None), r"self\.0\.h"),
    "growing": (lambda: Stateful(grow, rows=torch.zeros(1, 4)), "rows"),
    "growing data": (lambda: Stateful(grow_through_data, rows=torch.zeros(1, 4)), r"rows\.data"),
}


@pytest.mark.parametrize("kind", LOST)
def test_state_that_cannot_be_followed_is_refused(kind):
    make, named = LOST[kind]
    module, x = nn.Sequential(make()), torch.randn(4)
    with pytest.raises(ModelError, match=named):
        import_model(module, (x,))
    if kind not in ("iterator", "python's random", "first draw", "class", "global"):
        assert_same(module(x), make()(x))
    assert Counted.calls == steps == 0


def test_a_size_from_an_earlier_call_may_only_be_compared():
    def cache(self, x):
        if self.n is None or x.shape[0] > self.n:
            self.n, self.table = x.shape[0], torch.arange(x.shape[0])
        return x * self.table[: x.shape[0]]

    def longest(self, x):
        self.n = max(self.n, x.shape[0])
        return x / self.n

    example, shapes = (torch.ones(4),), [{0: torch.export.Dim("n", min=2)}]
    compiled = torchlin.compile(Stateful(cache, n=None), example, dynamic_shapes=shapes, threads=1)
    assert_same(compiled(torch.ones(6)), torch.arange(6.0))
    with pytest.raises(ModelError, match=r"self\.n"):
        import_model(Stateful(longest, n=0), example, shapes)


def test_a_write_to_a_tensor_that_is_no_buffer_is_refused():
    module = Stateful(lambda self, x: self.items[0].add_(1) * x, items=[torch.zeros(4)])
    with pytest.raises(ModelError, match="buffer"):
        import_model(module, (torch.ones(4),))
    assert_same(module.items[0], torch.zeros(4))


def test_a_tensor_that_is_stored_in_an_argument_is_refused():
    def fn(x, state):
        state["h"] = state["h"] + x
        return x * state["h"]

    with pytest.raises(ModelError, match="stores a tensor in a list or a dict"):
        import_model(Function(fn), (torch.ones(2), {"h": torch.ones(2)}))


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
def test_caches_and_logs_are_not_state():
    def step(self, x):
        if self.table is None or len(self.table) < len(x):
            self.table = torch.arange(len(x)) * self.scale
        self.calls += 1
        self.log.append(y := x * self.table + self.total.add_(x))
        self.last = y
        return y

    module = Stateful(step, table=None, calls=0, log=[], scale=torch.rand(4), total=torch.ones(4))
    log = module.log
    check_stream(module)
    assert (module.table, module.calls, log) == (None, 0, [])
    assert module.log is log
    assert not hasattr(module, "last")
    normed, recurrent = nn.utils.weight_norm(nn.Linear(4, 4)), nn.GRU(4, 4)
    check(lambda x: recurrent(normed(x)), torch.randn(2, 4))

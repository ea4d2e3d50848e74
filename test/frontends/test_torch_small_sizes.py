"""Sizes of 0 and 1, which a trace takes to be at least 2."""

import copy

import pytest
import torch
from torch.export import Dim
from torch.nn import functional as F

import torchlin
from support.with_torch import assert_same, check
from torchlin.errors import RunError
from torchlin.frontends import import_model

BOTH = {0: Dim("batch", max=64), 1: Dim("length", max=64)}
BRANCHES = {
    "greater": lambda x: x - x.mean(0) if x.shape[0] > 1 else x,
    "second axis": lambda x: -x if x.size(1) == 1 else x,
    "empty": lambda x: x.amax(0) if x.shape[0] else x.new_ones(x.shape[1]),
    "both": lambda x: x + 1 if x.numel() == 1 else x,
    "nested": lambda x: (x * 2 if x.shape[1] < 2 else x * 3) if x.shape[0] <= 1 else x,
    "arithmetic": lambda x: x if x.shape[0] // 2 >= 1 else x + 5,
    "real": lambda x: x if x.shape[0] / 2 > 0.75 else x + 5,
    "whole shape": lambda x: x + 1 if x.shape[:1] == (1,) else x,
    "least": lambda x: x.sum() + torch.ones(min(x.shape[0], 2)).sum() + max(x.shape[1], 1),
    "slice": lambda x: x[:2].sum(0) + x[:2].shape[0],
    "squeeze": lambda x: x.squeeze(0).sum(0).sum() + x.squeeze(0).ndim,
    "other shape": lambda x: x.repeat(3, 1) if x.shape[0] == 1 else x + 1,
    "same size": lambda x: -x if x.is_same_size(x.new_ones(1, x.shape[1])) else x,
    "same size by name": lambda x: -x if torch.is_same_size(x.sum(1, keepdim=True), other=x) else x,
    "contiguous": lambda x: -x if x.t().is_contiguous() else x,
    "contiguous with gaps": lambda x: -x if torch.stack([x, x], 1)[:, 0].is_contiguous() else x,
    "channels last": lambda x: (
        -x if x[None, :, :, None].is_contiguous(memory_format=torch.channels_last) else x
    ),
    "broadcast": lambda x: -x if torch.broadcast_shapes(x.shape[:1], (1,)) == (1,) else x,
    "any element": lambda x: x.sum() if x.numel() else x.sum() + 1,
}
QUICK = "greater", "empty", "nested", "slice", "same size", "contiguous"


@pytest.mark.parametrize(
    "kind", [x if x in QUICK else pytest.param(x, marks=pytest.mark.full) for x in BRANCHES]
)
def test_a_branch_on_a_small_size_is_taken(kind):
    compiled = check(fn := BRANCHES[kind], torch.randn(4, 3), dynamic=[BOTH])
    for shape in (1, 3), (3, 1), (1, 1), (0, 2), (2, 0), (0, 1), (2, 2):
        x = torch.randn(shape)
        assert_same(compiled(x), fn(x))


def test_a_slice_that_is_cut_short():
    compiled = check(fn := lambda x: x[-2:] * 2, torch.ones(4, 3), dynamic=[{0: Dim.DYNAMIC}])
    assert_same(compiled(x := torch.randn(1, 3)), fn(x))
    with pytest.raises(RunError, match="must have size 2"):
        compiled(torch.ones(0, 3))


def test_a_derived_size_and_a_number_beside_it():
    def fn(x, y, k):
        return x - k if x.shape[0] == 1 else (x + y[1:]) * k

    dynamic = [{0: (n := Dim("n", min=1, max=9))}, {0: n + 1}, Dim.DYNAMIC]
    compiled = check(fn, torch.ones(3), torch.ones(4), 3, dynamic=dynamic)
    assert_same(compiled(torch.ones(1), torch.ones(2), 7), torch.tensor([-6.0]))


def test_results_of_another_rank_are_refused_at_that_size():
    compiled = check(lambda x: x.squeeze(), torch.ones(4, 3), dynamic=[{0: Dim.DYNAMIC}])
    with pytest.raises(RunError, match=r"axis 0 of input 'args_0' is 1, .* another rank"):
        compiled(torch.ones(1, 3))


def test_what_the_module_refuses_is_refused():
    def fn(x):
        assert x.shape[0] > 1, "one row has no variance"
        return x.var(0)

    compiled = check(fn, torch.randn(4, 3), dynamic=[{0: Dim.DYNAMIC}])
    with pytest.raises(RunError, match="one row has no variance"):
        compiled(torch.ones(1, 3))


def test_a_guard_inside_a_branch_is_checked():
    def fn(x):
        return -x if x.shape[0] == 1 and x.shape[1] > 10 else x

    compiled = check(fn, torch.ones(4, 3), dynamic=[BOTH])
    assert_same(compiled(torch.ones(1, 5)), torch.ones(1, 5))
    with pytest.raises(RunError, match="at most 10"):
        compiled(torch.ones(1, 11))


class Decoder(torch.nn.Module):
    """A prompt is causal, and a single token sees all of the cache."""

    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(16, 16)
        self.keys, self.tokens = (
            torch.nn.Buffer(torch.zeros(8, 16)),
            torch.nn.Buffer(torch.zeros(())),
        )

    def forward(self, x, at):
        self.keys.index_copy_(0, at, q := self.project(x))
        if x.shape[0] > 1:
            return F.scaled_dot_product_attention(q[None], q[None], x[None], is_causal=True)[0]
        self.tokens += 1
        seen = torch.arange(8) <= at[:, None]
        return F.scaled_dot_product_attention(q, self.keys, self.keys, seen) * self.tokens


@torch.no_grad()
def test_a_decoder_with_a_path_for_single_tokens():
    module, n = Decoder(), {0: Dim("n", min=1, max=8)}
    example = torch.ones(3, 16), torch.arange(3)
    compiled = torchlin.compile(module, example, dynamic_shapes=(n, n), threads=1)
    for run in compiled, compiled.session():
        eager = copy.deepcopy(module)
        for at in torch.arange(6).split([4, 1, 1]):
            x = torch.randn(len(at), 16)
            assert_same(run(x, at), eager(x, at))


def test_python_state_that_passes_between_the_paths_is_refused():
    class Prompted(torch.nn.Module):
        start = 0

        def forward(self, x):
            if x.shape[0] == 1:
                return x + self.start
            self.start = x.shape[0]
            return x

    compiled = torchlin.compile(Prompted(), torch.ones(3), dynamic_shapes=[{0: Dim.DYNAMIC}])
    with pytest.raises(RunError, match=r"self\.start"):
        compiled(torch.ones(1))


def small_model(name, **options):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 32}
    if name == "llama":
        sizes |= {"intermediate_size": 16, "num_key_value_heads": 1}
    config = transformers.AutoConfig.for_model(name, use_cache=False, **sizes, **options)
    return transformers.AutoModel.from_config(config).eval()


@pytest.mark.parametrize("name", ["llama", pytest.param("distilbert", marks=pytest.mark.full)])
def test_a_comparison_that_changes_nothing_leaves_no_branch(name):
    module = import_model(small_model(name), (torch.zeros(2, 5, dtype=int),), (BOTH,))
    assert "higher_order.cond" not in str(module)
    assert "is 1," not in str(module)


@pytest.mark.full
@torch.no_grad()
def test_hooks_that_the_first_call_installs_are_taken_back():
    model, ids = small_model("bert", output_hidden_states=True), torch.randint(32, (2, 5))
    compiled = torchlin.compile(model, ids, dynamic_shapes=[BOTH], threads=1)
    assert not any(part._forward_hooks for part in model.modules())
    assert_same(compiled(ids[:1, :1]), model(ids[:1, :1]), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "name", ["heads", *(pytest.param(x, marks=pytest.mark.full) for x in ("gpt2", "llama"))]
)
@torch.no_grad()
def test_a_saved_program_takes_a_batch_and_a_length_of_one(name, tmp_path):
    class Heads(torch.nn.Embedding):
        def forward(self, ids):
            return [super().forward(ids).chunk(2, -1)[0].reshape(*ids.shape, 2, 2) + 1]

    module = Heads(32, 8) if name == "heads" else small_model(name)
    sizes = {0: Dim("batch", min=1, max=16), 1: Dim("length", min=1, max=64)}
    program = torch.export.export(module, (torch.zeros(2, 5, dtype=int),), dynamic_shapes=[sizes])
    torch.export.save(program, tmp_path / "model.pt2")
    compiled = torchlin.compile(tmp_path / "model.pt2", threads=1)
    for shape in (1, 5), (3, 1), (1, 1):
        ids = torch.randint(32, shape)
        assert_same(compiled(ids)[0], module(ids)[0], rtol=1e-4, atol=1e-4)

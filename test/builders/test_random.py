"""Random ops have the right distribution, and draw anew at each call."""

import itertools
import math
import pickle

import numpy as np
import pytest
import torch

import torchlin
from support.with_onnx import model, node
from support.with_torch import Function

N = 20_000


def assert_follows(sample, cdf):
    """Kolmogorov and Smirnov's test, at a level of about one in a million."""
    ordered = np.sort(np.asarray(sample, np.float64).ravel())
    gap = np.abs(np.vectorize(cdf)(ordered) - (np.arange(len(ordered)) + 0.5) / len(ordered))
    assert gap.max() < 2.7 / math.sqrt(len(ordered))


def assert_frequencies(sample, probabilities):
    values, p = np.asarray(sample).astype(np.int64).ravel(), np.array(probabilities)
    seen = np.bincount(values, minlength=len(p)) / len(values)
    assert (np.abs(seen - p) <= 5 * np.sqrt(p * (1 - p) / len(values))).all()


def assert_unrelated(a, b):
    a, b = (np.asarray(x, np.float64).ravel() for x in (a, b))
    assert abs(np.corrcoef(a, b)[0, 1]) < 5 / math.sqrt(len(a))


def normal(mean, std):
    return lambda x: 0.5 * math.erfc((mean - x) / (std * math.sqrt(2)))


def test_continuous_distributions():
    cases = [
        (torch.rand_like, lambda x: x),
        (torch.rand_like, lambda x: x),
        (lambda x: torch.rand(x.shape, dtype=torch.float16), lambda x: x),
        (torch.randn_like, normal(0, 1)),
        (lambda x: torch.randn(x.shape, dtype=torch.float64), normal(0, 1)),
        (lambda x: torch.normal(x + 2, 3.0), normal(2, 3)),
        (lambda x: x.clone().uniform_(-1, 3), lambda x: (x + 1) / 4),
        (lambda x: x.clone().exponential_(2), lambda x: 1 - math.exp(-2 * x)),
        (lambda x: x.clone().cauchy_(1, 2), lambda x: 0.5 + math.atan((x - 1) / 2) / math.pi),
        (lambda x: x.clone().log_normal_(1, 0.5), lambda x: normal(1, 0.5)(math.log(x))),
    ]
    x = torch.zeros(N // 100, 100)
    module = Function(lambda x: [draw(x) for draw, _ in cases])
    compiled = torchlin.compile(module, (x,), dynamic_shapes=(({0: torch.export.Dim("n")},),))
    first, second = compiled(x), compiled(x)
    for a, b, (_, cdf) in zip(first, second, cases, strict=True):
        assert_follows(a, cdf)
        assert not torch.equal(a, b)
    assert first[2].max() < 1
    assert_unrelated(first[0], first[1])
    assert_unrelated(first[0], second[0])
    assert_unrelated(first[3].ravel()[1:], first[3].ravel()[:-1])


def test_discrete_distributions():
    def fn(x, weights):
        return [
            torch.randint(2, 5, x.shape),
            torch.bernoulli(x * 0.3),
            torch.nn.functional.dropout(x, 0.75, training=True),
            x.clone().geometric_(0.5).clamp(max=3),
            torch.multinomial(weights, N, replacement=True),
            torch.multinomial(weights.expand(N, 4), 3),
            torch.randperm(300),
        ]

    x, weights = torch.ones(N), torch.tensor([1.0, 0, 6, 3])
    compiled = torchlin.compile(Function(fn), (x, weights), threads=1)
    integers, coins, kept, trials, picks, distinct, order = compiled(x, weights)
    assert_frequencies(integers, [0, 0, 1 / 3, 1 / 3, 1 / 3])
    assert_frequencies(coins, [0.7, 0.3])
    assert_frequencies(kept, [0.75, 0, 0, 0, 0.25])
    assert_frequencies(trials, [0, 0.5, 0.25, 0.25])
    assert_frequencies(picks, [0.1, 0, 0.6, 0.3])
    assert_frequencies(distinct[:, 0], [0.1, 0, 0.6, 0.3])
    assert (distinct.sort().values == torch.tensor([0, 2, 3])).all()
    assert sorted(order.tolist()) == list(range(300))
    assert_unrelated(order, range(300))
    with pytest.raises(torchlin.TorchlinError, match="probabilities must be finite"):
        compiled(x, -weights)


def test_onnx_ops_are_seeded(tmp_path):
    def build(seed):
        nodes = [
            node("RandomUniform", "", "u", shape=[N], low=2.0, high=4.0, seed=seed),
            node("RandomNormalLike", "p", "z", mean=1.0, scale=0.5),
            node("Bernoulli", "p", "b", dtype=9),
            node("Multinomial", "logits", "m", sample_size=N),
            node("Dropout", "p ratio training", "d mask"),
        ]
        return torchlin.compile(model(nodes, inputs, outputs="u z b m d mask"), threads=1)

    inputs = {
        "p": np.full(N, 0.25, np.float32),
        "logits": np.log(np.float32([[2, 5, 3]])),
        "ratio": np.array(0.5, np.float32),
        "training": np.array(True),
    }
    compiled, args = build(7.0), list(inputs.values())
    u, z, b, m, d, mask = compiled(*args)
    assert_follows(u, lambda x: x / 2 - 1)
    assert_follows(z, normal(1, 0.5))
    assert_frequencies(b, [0.75, 0.25])
    assert_frequencies(m, [0.2, 0.5, 0.3])
    assert_frequencies(mask, [0.5, 0.5])
    np.testing.assert_array_equal(d, mask * np.float32(0.5))
    again = compiled(*args[:3], np.array(False))
    assert_unrelated(u, again[0])
    assert again[5].all() and (again[4] == 0.25).all()
    compiled.save(tmp_path / "m.vmfb")
    np.testing.assert_array_equal(torchlin.load(tmp_path / "m.vmfb")(*args)[0], u)
    assert_unrelated(u, build(8.0)(*args)[0])


def test_onnx_nodes_with_one_seed_draw_alike():
    seeds = {"a": {"seed": 3.0}, "b": {"seed": 3.0}, "zero": {"seed": 0.0}, "c": {}, "d": {}}
    nodes = [node("RandomUniformLike", "x", name, **seed) for name, seed in seeds.items()]
    x = np.zeros(N, np.float32)
    compiled = torchlin.compile(model(nodes, {"x": x}, outputs=" ".join(seeds)), threads=1)
    calls = [compiled(x) for _ in range(2)]
    for a, b, *_ in calls:
        np.testing.assert_array_equal(a, b)
    for pair in itertools.combinations([draw for call in calls for draw in call[1:]], 2):
        assert_unrelated(*pair)


def test_a_seed_picks_the_sequence(tmp_path):
    x, path = np.zeros(N, np.float32), tmp_path / "m.vmfb"
    compiled = torchlin.compile(model([node("RandomUniformLike", "x")], {"x": x}), seed=5)
    compiled.save(path)
    copies = [torchlin.load(path, seed=5), pickle.loads(pickle.dumps(compiled))]
    others = [torchlin.load(path, seed=seed) for seed in (0, 6, 2**64 - 1)]
    draws = []
    for _ in range(2):
        draws += [each(x) for each in (*others, compiled)]
        for each in copies:
            np.testing.assert_array_equal(each(x), draws[-1])
    for pair in itertools.combinations(draws, 2):
        assert_unrelated(*pair)
    for seed in -1, 2**64, 1.5, "1":
        with pytest.raises(torchlin.TorchlinError, match="seed must be an integer"):
            torchlin.load(path, seed=seed)

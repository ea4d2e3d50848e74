"""The C programs of examples/ give Python's results: here, under valgrind, and on Arm."""

import platform

import numpy as np
import pytest

import torchlin
from onnx import numpy_helper
from support import emulated
from support.libraries import EXAMPLES, VALGRIND, built, compiled, parsed, run
from support.with_onnx import model, node

_ON_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are for an x86")
WAYS = [
    "here",
    pytest.param("valgrind", marks=[pytest.mark.full, _ON_X86]),
    pytest.param("neoverse-n1", marks=[pytest.mark.full, _ON_X86]),
    pytest.param("cortex-a53", marks=[pytest.mark.full, _ON_X86]),
]


def printed(way, example, proto, folder, options, arguments):
    """Valgrind has no AVX-512, so it must take the other code. So must a Cortex-A53."""
    target = {"here": "cpu", "valgrind": "x86-64-v3,x86-64-v4"}.get(way, "cortex-a53,neoverse-n1")
    library = compiled(proto, folder / "net.so", f"--target={target}", *options)
    program = built(EXAMPLES / example, library, for_arm=way in emulated.CPUS)
    runner = {"here": (), "valgrind": VALGRIND}.get(way)
    done = run(*emulated.command(way) if runner is None else runner, program, *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return [line.split() for line in done.stdout.splitlines()]


def classifier():
    rng = np.random.default_rng(0)
    x, w, m = (rng.normal(size=s).astype("f") for s in [(1, 3, 8, 8), (32, 3, 3, 3), (32, 10)])
    nodes = [
        node("Conv", "x w", "c"),
        node("Relu", "c", "r"),
        node("GlobalAveragePool", "r", "p"),
        node("Flatten", "p", "f"),
        node("MatMul", "f m"),
    ]
    return model(nodes, {"x": x}, {"w": w, "m": m}, shapes={"x": ["batch", 3, "height", "width"]})


def write_image(path):
    pixels = np.random.default_rng(1).integers(0, 256, (60, 70, 3), np.uint8)
    path.write_bytes(b"P6\n70 60\n255\n" + pixels.tobytes())
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return ((pixels / np.float32(255) - mean) / deviation).transpose(2, 0, 1)[None]


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_classify(way, is_archived, tmp_path):
    proto, image = classifier(), tmp_path / "image.ppm"
    scores = torchlin.compile(proto)(write_image(image))[0]
    archives = [tmp_path / "net.irpa"] * is_archived
    options = [f"--weights={path}" for path in archives]
    lines = printed(way, "classify.c", proto, tmp_path, options, [image, 2, *archives])
    best = np.argsort(-scores)[:5]
    assert [int(number) for number, _ in lines] == best.tolist()
    np.testing.assert_allclose([float(score) for _, score in lines], scores[best], rtol=1e-5)


def decoder():
    proto = parsed("""g (int64[b,n] input_ids, int64[b,n] position_ids, int64[b,all] attention_mask,
        float[b,1,past,16] "past_key_values.0.key", float[b,1,past,16] "past_key_values.0.value")
        => (float[b,n,50] logits, float[b,1,all,16] "present.0.key", float[b,1,all,16] "present.0.value")
        <int64[1] one = {1}, int64[2] middle = {1, 2}> {
      word = Gather(words, input_ids)  place = Gather(places, position_ids)  x = Add(word, place)
      q = Unsqueeze(x, one)  v = Tanh(q)  wide = Unsqueeze(attention_mask, middle)  mask = Cast<to = 1>(wide)
      "present.0.key" = Concat<axis = 2>("past_key_values.0.key", q)
      "present.0.value" = Concat<axis = 2>("past_key_values.0.value", v)
      keys = Transpose<perm = [0, 1, 3, 2]>("present.0.key")  scores = MatMul(q, keys)
      masked = Mul(scores, mask)  weights = Softmax(masked)  mixed = MatMul(weights, "present.0.value")
      flat = Squeeze(mixed, one)  logits = MatMul(flat, head)
    }""")  # noqa: E501
    rng = np.random.default_rng(0)
    for name, shape in ("words", (50, 16)), ("places", (400, 16)), ("head", (16, 50)):
        weights = rng.normal(size=shape).astype("f") / 2
        proto.graph.initializer.append(numpy_helper.from_array(weights, name))
    return proto


@pytest.mark.parametrize("way", WAYS)
def test_generate(way, tmp_path):
    """It goes on until the cache has outgrown its first room."""
    proto, prompt, count = decoder(), [3, 1, 4, 1, 5], 280
    session, tokens, seen = torchlin.compile(proto, state="cache").session(), prompt.copy(), 0
    for _ in range(count):
        places, mask = np.arange(seen, len(tokens))[None], np.ones((1, len(tokens)), np.int64)
        logits, seen = session(np.int64([tokens[seen:]]), places, mask), len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    lines = printed(way, "generate.c", proto, tmp_path, ["--state=cache"], [count, *prompt])
    assert [int(token) for (token,) in lines] == tokens[len(prompt) :]
    assert len(set(tokens)) > 20


@pytest.mark.full
@_ON_X86
def test_a_failure_leaks_nothing(tmp_path):
    library = compiled(decoder(), tmp_path / "net.so", "--target=x86-64-v3", "--state=cache")
    done = run(*VALGRIND, built(EXAMPLES / "generate.c", library), 9, *[1] * 398)
    assert (done.returncode, len(done.stdout.split())) == (1, 3)
    assert done.stderr.startswith("error: the model stopped") and done.stderr.count("\n") == 1


@pytest.mark.full
@_ON_X86
@pytest.mark.parametrize(
    ("target", "lacked"), [("x86-64-v4", "avx512f"), ("neoverse-n1", "dotprod")]
)
def test_an_older_cpu_is_refused_before_it_meets_an_instruction(target, lacked, tmp_path):
    for_arm = target in emulated.CPUS
    library = compiled(classifier(), tmp_path / "net.so", f"--target={target}")
    write_image(image := tmp_path / "image.ppm")
    runner = emulated.command("cortex-a53") if for_arm else VALGRIND
    done = run(*runner, built(EXAMPLES / "classify.c", library, for_arm=for_arm), image)
    assert done.returncode == 1
    assert "compiled for another CPU" in done.stderr and lacked in done.stderr

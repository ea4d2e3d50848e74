"""Random PyTorch programs of views and in-place ops, on inputs, buffers and their own tensors.

A program grows one line at a time, and a line that eager PyTorch rejects is dropped. All elements
are small whole numbers, so that results are compared exactly.
"""

from __future__ import annotations

import contextlib
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

import torchlin
from random_graphs.verdicts import Verdict

_INPUTS, _BUFFER = ("x", "y"), "self.state"
#: The second call sees what the first left in the buffer.
_CALLS = 2


@dataclass(frozen=True)
class Program:
    seed: int
    dtype: torch.dtype
    #: Of the inputs, and then of the buffer.
    shapes: tuple[tuple[int, ...], ...]
    lines: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    theme, has_control_flow = "mutation", False
    size = property(lambda self: len(self.lines))

    def __str__(self) -> str:
        names = zip((*_INPUTS, _BUFFER), self.shapes, strict=True)
        types = ", ".join(f"{name}: {list(shape)}" for name, shape in names)
        body = [f"# {self.dtype}; {types}", *self.lines, f"return [{', '.join(self.outputs)}]"]
        return "\n    ".join([f"def forward(self, {', '.join(_INPUTS)}):", *body])

    def save(self, stem: Path) -> None:
        Path(f"{stem}.py").write_text(f"{self}\n")

    def _tensors(self, call: int) -> list[torch.Tensor]:
        source = torch.Generator().manual_seed(self.seed * _CALLS + call)
        return [torch.randint(-9, 10, s, generator=source).to(self.dtype) for s in self.shapes]

    def inputs(self, call: int) -> tuple[torch.Tensor, ...]:
        return tuple(self._tensors(call)[:-1])

    def module(self) -> torch.nn.Module:
        scope = {"torch": torch}
        exec(str(self), scope)
        module = type("Generated", (torch.nn.Module,), {"forward": scope["forward"]})()
        module.register_buffer("state", self._tensors(0)[-1])
        return module.eval()

    def observe(self, function: Callable) -> list[torch.Tensor]:
        """The outputs of each call, and its inputs afterwards."""
        seen = []
        for call in range(_CALLS):
            inputs = self.inputs(call)
            seen += [x.clone() for x in (*function(*inputs), *inputs)]
        return seen

    def is_valid(self) -> bool:
        try:
            with warnings.catch_warnings(action="error"):
                seen = self.observe(self.module())
        except (RuntimeError, IndexError, NameError, ValueError, UserWarning):
            return False
        return all(0 < x.numel() <= 4096 and x.abs().max() < 10_000 for x in seen)


def _index(rng: random.Random, x: torch.Tensor) -> str:
    def along(size: int) -> str:
        start, stop = sorted(rng.sample(range(size + 1), 2))
        parts = [f"{start}:{stop}", f"{start}:", ":-1", f"{start}::2", rng.randrange(-size, size)]
        return str(rng.choice([":", ":", *parts]))

    return f"[{', '.join(map(along, x.shape[: rng.randint(1, 3)])) or '...'}]"


def _view(rng: random.Random, x: torch.Tensor) -> str:
    """Some of these copy instead, if the strides say so."""
    a, b = (rng.randrange(max(x.ndim, 1)) for _ in range(2))
    rows = rng.choice([n for n in range(1, 13) if x.numel() % n == 0])
    order = rng.sample(range(x.ndim), x.ndim)
    return rng.choice([
        _index(rng, x), _index(rng, x), _index(rng, x), f".transpose({a}, {b})",
        f".permute({order})", f".view({rows}, -1)", f".reshape(-1, {rows})", f".flatten({a})",
        f".unsqueeze({a})", ".squeeze()", f".expand({[2, *x.shape]})", f".diagonal(0, {a}, {b})",
        f".chunk(2, {a})[-1]", f".unbind({a})[0]", ".contiguous()",
        f".unfold({a}, 2, 2)" if x.ndim and x.shape[a] % 2 == 0 else ".contiguous()",
    ])  # fmt: skip


def _operand(rng: random.Random, target: torch.Tensor, tensors: dict[str, torch.Tensor]) -> str:
    """A tensor that broadcasts to ``target``. Eager gives no meaning to one that overlaps it."""
    for name in rng.sample(list(tensors), len(tensors)):
        x = tensors[name]
        if x.numel() >= target.numel() and x.shape != target.shape and rng.random() < 0.3:
            name += f".flatten()[:{target.numel()}].view({list(target.shape)})"
        elif x.shape != target.shape[target.ndim - x.ndim :]:
            continue
        shares = x.untyped_storage().data_ptr() == target.untyped_storage().data_ptr()
        return f"{name}.clone()" if shares else name
    return f"torch.full({list(target.shape)}, 2, dtype={target.dtype})"


def _write(rng: random.Random, name: str, tensors: dict[str, torch.Tensor]) -> str:
    x, n = tensors[name], rng.randint(-3, 3)
    if rng.random() < 0.3:
        index = _index(rng, x)
        other = _operand(rng, eval(f"x{index}", {"x": x}), tensors) if x.ndim else n
        return f"{name}{index} {rng.choice(['=', '=', '+=', '*='])} {rng.choice([other, n])}"
    other = _operand(rng, x, tensors)
    return name + rng.choice([
        f".add_({other})", f".sub_({other}, alpha=2)", f".mul_({other})", f".copy_({other})",
        f".add_({n})", f".mul_({n})", f".fill_({n})", ".zero_()", ".neg_()", ".relu_()",
        ".clamp_(-4, 5)", f".masked_fill_({other} > 0, {n})", ".cumsum_(0)", ".tril_()",
        f"[{name} > {n}] = 7", f"[torch.tensor([-1])] = {n}",
    ])  # fmt: skip


def _read(rng: random.Random, name: str, tensors: dict[str, torch.Tensor]) -> str:
    x = tensors[name]
    other, axis = _operand(rng, x, tensors), rng.randrange(max(x.ndim, 1))
    return rng.choice([
        f"{name} + {other}", f"{name} * 2", f"{name}.clone()", f"{name}.flip({axis})",
        f"{name}.sum({axis}, dtype={x.dtype})", f"torch.cat([{name}, {name}], {axis})",
        f"{name} @ {name}.mT.clamp(-1, 1)",
    ])  # fmt: skip


def generate(seed: int) -> Program:
    rng = random.Random(seed)
    sizes = [1, 2, 3, 4, 4, 6, 6, 8, 17]
    shapes = tuple(tuple(rng.choices(sizes, k=rng.randint(1, 3))) for _ in range(3))
    dtype = rng.choice([torch.float32] * 3 + [torch.int64])
    program = Program(seed, dtype, shapes, outputs=(*_INPUTS, _BUFFER))
    goal = rng.randint(6, 18)
    while program.size < goal:
        names = program.outputs
        tensors = dict(zip(names, program.module()(*program.inputs(0)), strict=True))
        name, new = rng.choice(names[-2:] if rng.random() < 0.5 else names), f"t{program.size}"
        step = rng.choice(["view", "view", "write", "write", "read"])
        if step == "write" and 0 not in tensors[name].stride():  # Not through an expansion.
            line = _write(rng, name, tensors)
        else:
            made = name + _view(rng, tensors[name]) if step == "view" else _read(rng, name, tensors)
            line, names = f"{new} = {made}", (*names, new)
        longer = replace(program, lines=(*program.lines, line), outputs=names)
        program = longer if longer.is_valid() else program
    kept = [name for name in program.outputs if name != _BUFFER and rng.random() < 0.6]
    return replace(program, outputs=(*kept, f"{_BUFFER}.clone()"))


def _difference(got: list[torch.Tensor], want: list[torch.Tensor]) -> str:
    try:
        torch.testing.assert_close(got, want, rtol=0, atol=0)
    except AssertionError as error:
        return str(error)
    return ""


def _functional(program: Program) -> list[torch.Tensor]:
    """What PyTorch itself makes of the program, once it has removed the mutations."""
    exported = torch.export.export(program.module(), program.inputs(0))
    return program.observe(exported.run_decompositions({}).module())


def judge(program: Program) -> Verdict:
    want = program.observe(program.module())
    got = program.observe(torchlin.compile(program.module(), program.inputs(0), threads=1))
    if not (problem := _difference(got, want)):
        return Verdict("ok")
    with contextlib.suppress(RuntimeError, AssertionError):
        if not _difference(got, _functional(program)):
            return Verdict("oracle", f"torch.export differs from eager: {problem}")
    return Verdict("wrong", problem)


def reduced(
    program: Program, verdict: Verdict, test: Callable[[Program], Verdict]
) -> tuple[Program, Verdict]:
    """Drops each line in turn, last first, with the output that it defines."""
    for n in reversed(range(program.size)):
        defined = program.lines[n].partition(" = ")[0]
        shorter = replace(
            program,
            lines=program.lines[:n] + program.lines[n + 1 :],
            outputs=tuple(name for name in program.outputs if name != defined),
        )
        if shorter.is_valid() and (outcome := test(shorter)).kind == verdict.kind:
            program, verdict = shorter, outcome
    return program, verdict

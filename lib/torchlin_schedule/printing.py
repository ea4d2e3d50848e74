"""A plan as text, with a line a step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from torchlin_ir.size import Dim, Size
from torchlin_schedule.graph.expression import Buffer, Expr, Load, nodes
from torchlin_schedule.graph.plan import (
    Body,
    Branch,
    Check,
    Declined,
    Function,
    Loop,
    Overwrite,
    PackFunction,
    Step,
    Weights,
    called,
)

_WIDEST_PLACE = 36
_MOST_NAMES = 8
#: Ops that say little about what a kernel does.
_QUIET = {"load", "argument", "literal", "size", "scalar", "position", "bitcast", "cmpf", "cmpi"}
_PLAIN_NAMES = {
    "maximumf": "max", "minimumf": "min", "maxsi": "max", "minsi": "min", "extract": "gather",
    **{f"{name}{kind}": name for name in ("add", "sub", "mul", "div", "neg") for kind in "fi"},
    **dict.fromkeys(("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "fptosi"), "cast"),
}  # fmt: skip


def _amount(size: int) -> str:
    units = (10**6, "MB"), (10**3, "KB")
    unit, name = next(((unit, name) for unit, name in units if size >= unit), (1, "B"))
    return f"{size / unit:.3g} {name}" if size < 1000 * unit else f"{size // unit} {name}"


def _op_name(node: Expr) -> str:
    name = (node.detail if node.op == "reduce" else node.op).rpartition(".")[2]
    name = _PLAIN_NAMES.get(name, name)
    return f"reduce {name}" if node.op == "reduce" else name


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMES])
    return f"{shown}, ..." if len(names) > _MOST_NAMES else shown


def _counted(count: Size, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Buffer, str] = {}
        self.temporaries = 0

    def name(self, buffer: Buffer) -> str:
        if buffer not in self.names:
            if not buffer.name:
                self.temporaries += 1
            self.names[buffer] = buffer.name or f"t{self.temporaries}"
        return self.names[buffer]

    def _names(self, values: Sequence[object]) -> str:
        buffers = [x for x in values if isinstance(x, Buffer)]
        return _listed(["a constant" if x.array is not None else self.name(x) for x in buffers])

    def _write(self, parts: Sequence[Load]) -> str:
        out = parts[0]
        if len(parts) > 1:
            return f"{self.name(out.buffer)}:{out.element} in {len(parts)} parts"
        sizes = ",".join("?" if isinstance(n, Dim) else str(n) for n in out.view.shape)
        return f"{self.name(out.buffer)}:{out.element}[{sizes}]"

    def step(self, step: Step) -> str:
        reads = [self.name(x) for x in step.reads if x.array is None]
        constants: Counter[str] = Counter()
        for buffer in step.reads:
            if buffer.array is not None:
                constants[buffer.name or "constants"] += buffer.array.nbytes
        reads += [f"{name} {_amount(size)}" for name, size in constants.items()]
        ops = dict.fromkeys(_op_name(node) for root in step.fused for node in nodes(root))
        fused = [name for name in ops if name not in _QUIET]
        writes = [
            self._write([x for x in step.writes if x.buffer is y])
            for y in dict.fromkeys(step.defines())
        ]
        flow = ", ".join(writes) + (f" <- {_listed(reads)}" if reads else "")
        words = [step.kind, flow, *step.choices, _counted(step.tasks, "task")]
        if fused:
            words.append(f"+ {_listed(fused)}")
        return "  ".join(words)

    def lines(self, body: Body, depth: int = 0) -> Iterator[tuple[str, str]]:
        indent = "  " * depth
        for item in body.items:
            if isinstance(item, Step):
                yield item.place, indent + self.step(item)
            elif isinstance(item, Declined):
                yield item.place, f"{indent}(no {item.kind}: {item.reason})"
            elif isinstance(item, Overwrite):
                old, new = self._names([item.old]), self.name(item.new)
                yield item.copy.place, f"{indent}overwrite  {new} <- {old}"
            elif isinstance(item, Branch):
                for word, arm in ("if", item.then), ("else", item.otherwise):
                    yield item.place, indent + word
                    yield from self.lines(arm, depth + 1)
                    yield from self._gives(item.place, indent, arm, item.results)
            elif isinstance(item, Loop):
                carried = f"{self._names(item.body.parameters)} <- {self._names(item.initial)}"
                yield item.place, f"{indent}loop  {carried}".removesuffix("   <- ")
                yield from self.lines(item.test, depth + 1)
                yield from self.lines(item.body, depth + 1)
                yield from self._gives(item.place, indent, item.body, item.results)

    def _gives(
        self, place: str, indent: str, body: Body, results: Sequence[object]
    ) -> Iterator[tuple[str, str]]:
        if names := self._names(results):
            yield place, f"{indent}  yield  {names} <- {self._names(body.results)}"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _function(function: Function) -> Iterator[str]:
    steps = function.steps
    checks = sum(isinstance(x, Check) for x in function.body.walk())
    kernels = len({step.template.key for step in steps})
    memory = _amount(function.memory)
    if function.has_dynamic_memory:
        memory += " and more by the sizes"
    counts = _counted(len(steps), "step"), _counted(kernels, "kernel"), _counted(checks, "check")
    yield f"{function.name}: {', '.join(counts)}, temporaries {memory}"
    lines = list(_Printer().lines(function.body))
    width = min(max((len(place) for place, _ in lines), default=0), _WIDEST_PLACE)
    for place, text in lines:
        shown = place if len(place) <= width else "..." + place[3 - width :]
        yield f"{shown:{width}}  {text}"


def _load(function: PackFunction) -> str:
    checks = sum(isinstance(x, Check) for x in function.body.items)
    counts = f"{_counted(len(function.steps), 'step')} and {_counted(checks, 'check')}"
    return f", and {_amount(function.size)} that {counts} pack at load"


def described(functions: Sequence[Function], weights: Weights) -> str:
    """Prints the plans, and the size of the weights."""
    lines = [line for function in called(functions) for line in _function(function)]
    packed = "".join(_load(x) for x in functions if isinstance(x, PackFunction))
    return "\n".join(map(_printable, [*lines, f"weights: {_amount(weights.size)}{packed}"]))

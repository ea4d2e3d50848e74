"""A generated graph as an ONNX model with its inputs."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import numpy as np

import onnx
from onnx import helper, numpy_helper
from random_graphs.graph import Graph
from random_graphs.protos import as_model, has_body, info, needed, reads
from random_graphs.values import (
    Value,
)


@dataclasses.dataclass(frozen=True)
class Case:
    """Part of a graph: what ``outputs`` need, with the values in ``cut`` as inputs."""

    graph: Graph
    theme: str
    target: str
    outputs: tuple[str, ...]
    cut: tuple[str, ...] = ()

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        return needed(self.graph.nodes, list(self.outputs), self.cut)

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def has_control_flow(self) -> bool:
        return any(map(has_body, self.nodes))

    def model(self) -> onnx.ModelProto:
        g, nodes = self.graph, self.nodes
        made = {name for node in nodes for name in node.output}
        used = dict.fromkeys(name for node in nodes for name in reads(node))
        free = [g.values[name] for name in used if name not in made]

        def shape(x: Value) -> list:
            sizes = [[x.runs[t][0].shape[n] for t in g.trials] for n in range(x.rank)]
            return g.inputs.get(x.name) or [
                s[0] if len(set(s)) == 1 else "d" + "_".join(map(str, s)) for s in sizes
            ]

        inputs = [info(x.name, x.dtype, shape(x)) for x in free if not x.is_constant]
        outputs = [info(n, g.values[n].dtype, [None] * g.values[n].rank) for n in self.outputs]
        constants = [numpy_helper.from_array(x.array, x.name) for x in free if x.is_constant]
        return as_model(helper.make_graph(nodes, "main", inputs, outputs, constants))

    def feeds(self, model: onnx.ModelProto, trial: int) -> dict[str, np.ndarray]:
        return {x.name: self.graph.values[x.name].runs[trial][0] for x in model.graph.input}

    def save(self, stem: Path) -> None:
        onnx.save(model := self.model(), f"{stem}.onnx")
        for trial in self.graph.trials:
            np.savez(f"{stem}.{trial}.npz", **self.feeds(model, trial))

    def __str__(self) -> str:
        return "\n".join([*self._lines(self.nodes, ""), f"outputs: {', '.join(self.outputs)}"])

    def _text(self, name: str) -> str:
        x = self.graph.values.get(name)
        if x is None or (x.is_constant and x.array.size <= 8):
            return str(x.array.tolist()) if x else "_"
        axes = zip(*(run[0].shape for run in x.runs.values()), strict=True)
        sizes = ("|".join(dict.fromkeys(map(str, axis))) for axis in axes)
        return f"{name}:{x.dtype}[{','.join(sizes)}]"

    def _lines(self, nodes, indent: str):
        for node in nodes:
            plain = [a for a in node.attribute if a.type not in (a.GRAPH, a.TENSOR)]
            attributes = {a.name: helper.get_attribute_value(a) for a in plain}
            outputs, inputs = (", ".join(map(self._text, x)) for x in (node.output, node.input))
            yield f"{indent}{outputs} = {node.op_type}({inputs}) {attributes or ''}"
            for a in (a for a in node.attribute if a.type == a.GRAPH):
                takes, gives = (", ".join(x.name for x in xs) for xs in (a.g.input, a.g.output))
                yield f"{indent}  {a.name}({takes}) -> {gives}"
                yield from self._lines(a.g.node, indent + "    ")

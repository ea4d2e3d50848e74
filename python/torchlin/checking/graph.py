"""A model's ops and values, whatever its framework, and how they are cut into layers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

#: ``quantize`` rounds to a quantized type, and ``size`` reads only the shape of its operand.
Role = Literal["quantize", "dequantize", "size", "constant", "other"]

#: The most ops between a dequantize and a quantize that count as one layer, as in conv, add, relu.
_LONGEST_CHAIN = 4


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    place: str
    role: Role
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    #: The framework's own node.
    source: Any


@dataclass(frozen=True, eq=False)
class Layer:
    """Ops that run together on the reference's values. ``main`` is the one that it is named for."""

    nodes: Sequence[Node]
    outputs: Sequence[str]
    main: Node


@dataclass(frozen=True)
class Piece:
    """A model made of layers that do not feed each other."""

    inputs: Sequence[str]
    constants: Sequence[str]
    #: Each op, with new names for the values that its layer computes.
    steps: Sequence[tuple[Node, Mapping[str, str]]]
    outputs: Sequence[str]
    #: Whether ``inputs`` are the model's own, and keep their dynamic sizes.
    is_dynamic: bool


class Graph:
    """``nodes`` in running order. ``values`` holds the reference's value for each name."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[str],
        outputs: Sequence[str],
        values: Mapping[str, Any],
    ) -> None:
        self.nodes, self.inputs, self.outputs, self.values = nodes, inputs, outputs, values
        self.producer = {name: node for node in nodes for name in node.outputs}
        self._position = {node: position for position, node in enumerate(nodes)}
        self._readers: dict[str, list[Node]] = defaultdict(list)
        #: What depends on the elements of an input. The rest are weights and sizes.
        self._data = set(inputs)
        for node in nodes:
            for name in set(node.inputs):
                self._readers[name].append(node)
            if node.role != "size" and not self._data.isdisjoint(node.inputs):
                self._data.update(node.outputs)

    def is_array(self, name: str) -> bool:
        return isinstance(self.values[name], np.ndarray)

    def _with_sources(self, nodes: Iterable[Node], include: Callable[[Node], bool]) -> list[Node]:
        found, pending = set(), list(nodes)
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                sources = (self.producer[name] for name in node.inputs if name in self.producer)
                pending += filter(include, sources)
        return sorted(found, key=self._position.__getitem__)

    def _makes_container(self, node: Node) -> bool:
        """A sequence or an optional cannot be handed to a layer, which must make it anew."""
        return any(isinstance(self.values[name], list | None) for name in node.outputs)

    def _belongs_to_reader(self, node: Node) -> bool:
        return node.role == "dequantize" or self._makes_container(node)

    def _chain(self, first: Node) -> list[Node]:
        """``first``, and if it starts a quantized layer, its readers up to the quantize op."""
        sources = [self.producer[name] for name in first.inputs if name in self.producer]
        chain = [first]
        while any(source.role == "dequantize" for source in sources):
            last = chain[-1]
            if last.role == "quantize":
                return chain
            readers = {reader for name in last.outputs for reader in self._readers[name]}
            if len(readers) != 1 or len(chain) > _LONGEST_CHAIN:
                break
            chain.append(readers.pop())
        return [first]

    def _layer(self, nodes: Sequence[Node], include: Callable[[Node], bool]) -> Layer:
        """The layer that gives those results of ``nodes`` that something else uses."""
        own = set(nodes)
        outputs = [
            name
            for node in nodes
            for name in node.outputs
            if self.is_array(name) and (name in self.outputs or set(self._readers[name]) - own)
        ]
        return Layer(self._with_sources(nodes, include), outputs, nodes[0])

    def layers(self) -> list[Layer]:
        """Each op by itself; a quantized one together with its dequantize and quantize ops."""
        layers, taken = [], set[Node]()
        for node in self.nodes:
            only_feeds = node.role == "dequantize" and set(node.outputs).isdisjoint(self.outputs)
            if node not in taken and node.role != "constant" and not only_feeds:
                chain = self._chain(node)
                chain = chain if taken.isdisjoint(chain) else [node]
                taken.update(chain)
                layers.append(self._layer(chain, self._belongs_to_reader))
        layers.sort(key=lambda layer: self._position[layer.nodes[-1]])
        return [layer for layer in layers if layer.outputs]

    def single_ops(self, layer: Layer) -> list[Layer]:
        layers = (self._layer([node], self._makes_container) for node in layer.nodes)
        return [layer for layer in layers if layer.outputs]

    def span(self, start: int, stop: int) -> Layer:
        """The ops from ``start`` to before ``stop`` as one layer, named for the last."""
        layer = self._layer(self.nodes[start:stop], self._belongs_to_reader)
        return Layer(layer.nodes, layer.outputs, self.nodes[stop - 1])

    def piece(self, layers: Sequence[Layer], is_dynamic: bool = False) -> Piece:
        steps, outputs, read = [], [], dict[str, None]()
        for number, layer in enumerate(layers):
            suffix = f"__layer{number}" if len(layers) > 1 else ""
            names = {name: name + suffix for node in layer.nodes for name in node.outputs}
            read |= {name: None for n in layer.nodes for name in n.inputs if name not in names}
            steps += [(node, names) for node in layer.nodes]
            outputs += [names[name] for name in layer.outputs]
        fed = np.ndarray, list  # A Python number is passed as a constant, wherever it came from.
        inputs = [x for x in read if x in self._data and isinstance(self.values[x], fed)]
        constants = [name for name in read if name not in inputs]
        return Piece(inputs, constants, steps, outputs, is_dynamic)

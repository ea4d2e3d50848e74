"""Finds the nodes of an ONNX graph that are needed, in an order in which they can run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from torchlin.errors import ModelError
from torchlin.frontends.onnx.file import quoted, text
from torchlin.frontends.onnx.library import pb


def node_name(node: pb.NodeProto) -> str:
    """The node's own name, or else one made from its op and its first output."""
    return text(node.name) or f"{text(node.op_type)} -> {text(next(iter(node.output), ''))}"


def subgraphs(node: pb.NodeProto) -> Iterator[pb.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def values_read(node: pb.NodeProto) -> list[str]:
    """The values that ``node`` takes, with those that its subgraphs take from around them."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(tensor.values.name for tensor in graph.sparse_initializer)
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in values_read(inner)]
        names += [name for name in used + [v.name for v in graph.output] if name not in own]
    return [name for name in names if name]


def running_order(
    nodes: Sequence[pb.NodeProto], outputs: Iterable[str]
) -> tuple[list[pb.NodeProto], set[str]]:
    """The nodes that ``outputs`` need, and the values. A sorted graph keeps its order."""
    nodes = list(nodes)
    reads = [values_read(node) for node in nodes]
    producer: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producer:
                raise ModelError(f"the value {quoted(name)} is computed twice")
            producer[name] = position

    order: list[int] = []
    done: dict[int, bool] = {}
    for root in range(len(nodes)):
        path = [] if root in done else [(root, iter(reads[root]))]
        while path:
            position, left = path[-1]
            done[position] = False
            waits_for = (producer[name] for name in left if name in producer)
            source = next((n for n in waits_for if not done.get(n)), None)
            if source is None:
                done[path.pop()[0]] = True
                order.append(position)
            elif source in done:
                raise ModelError(
                    f"the graph has a cycle through {quoted(node_name(nodes[source]))}"
                )
            else:
                path.append((source, iter(reads[source])))

    needed, kept = set(outputs), []
    for position in reversed(order):
        if not needed.isdisjoint(filter(None, nodes[position].output)):
            needed.update(reads[position])
            kept.append(nodes[position])
    return kept[::-1], needed

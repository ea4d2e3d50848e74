"""Nested arguments and results, described in JSON so that a saved model needs no torch.

A tree is part of the saved format. It is one of:

- a number: the position of an input or a result of ``main``;
- ``{"type": "constant", "value": ...}``, or ``{"type": "float", "value": "nan"}``;
- ``{"type": "tuple" | "list", "items": [tree, ...]}``;
- ``{"type": "dict", "keys": [...], "items": [...]}``;
- ``{"type": "namedtuple", "class": name, "keys": [...], "items": [...]}``;
- ``{"type": "object", "class": name, "context": text, "keys": [...] | null, "items": [...]}``, for
  a class that is registered with PyTorch's pytrees. ``text`` is the ``repr`` of its context there.

A class is only ever looked up among those that the process has loaded; nothing is imported.
"""

from __future__ import annotations

import ast
import collections
import dataclasses
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from torchlin.errors import InputError, ModelError

Tree: TypeAlias = int | dict[str, Any]


def _class_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def constant(value: Any) -> Tree:
    if isinstance(value, float):
        return {"type": "float", "value": repr(float(value))}
    if value is not None and not isinstance(value, (bool, int, str)):
        raise ModelError(f"a {type(value).__name__} cannot be an input or a result of a model")
    return {"type": "constant", "value": value}


def _keys(spec: Any) -> list[Any] | None:
    """The names of the children of a ``TreeSpec``, if they have any."""
    keys = spec.context
    if spec.type is collections.namedtuple:
        return list(keys._fields)
    if spec.type is collections.defaultdict:
        keys = keys[1]
    elif not issubclass(spec.type, Mapping):
        keys = keys[0] if dataclasses.is_dataclass(spec.type) and isinstance(keys, list) else None
    named = isinstance(keys, list) and all(isinstance(key, (str, int)) for key in keys)
    return keys if named and len(keys) == spec.num_children else None


def leaf_paths(spec: Any) -> Iterator[tuple[Any, ...]]:
    """The keys and positions that lead to each leaf of a ``TreeSpec``."""
    if spec.is_leaf():
        yield ()
        return
    for key, child in zip(_keys(spec) or range(spec.num_children), spec.children(), strict=True):
        yield from ((key, *path) for path in leaf_paths(child))


def describe(spec: Any, leaves: Iterator[Tree]) -> Tree:
    """One of PyTorch's ``TreeSpec``s, with ``leaves`` for its leaves."""
    if spec.is_leaf():
        return next(leaves)
    keys, items = _keys(spec), [describe(child, leaves) for child in spec.children()]
    if spec.type is collections.namedtuple:
        name = _class_name(spec.context)
        return {"type": "namedtuple", "class": name, "keys": keys, "items": items}
    if spec.type in (tuple, list) or spec.type.__name__ == "immutable_list":
        return {"type": "tuple" if spec.type is tuple else "list", "items": items}
    if keys is not None and spec.type.__name__ in ("dict", "defaultdict", "immutable_dict"):
        return {"type": "dict", "keys": keys, "items": items}
    name, context = _class_name(spec.type), repr(spec.context)
    return {"type": "object", "class": name, "context": context, "keys": keys, "items": items}


def _value(tree: Mapping[str, Any]) -> Any:
    return float(tree["value"]) if tree["type"] == "float" else tree["value"]


def _registered(name: str) -> Any:
    """How PyTorch takes the class ``name`` apart and puts it together, if it is loaded."""
    nodes = getattr(sys.modules.get("torch.utils._pytree"), "SUPPORTED_NODES", {})
    return next((nodes[kind] for kind in reversed(list(nodes)) if _class_name(kind) == name), None)


def _children(tree: Mapping[str, Any], given: Any, path: str) -> Sequence[Any]:
    keys, count = tree.get("keys"), len(tree["items"])
    if keys is not None and isinstance(given, Mapping):
        if set(given) != set(keys):
            raise InputError(f"input {path!r} must have the keys {keys}, not {list(given)}")
        return [given[key] for key in keys]
    if tree["type"] == "object" and _class_name(type(given)) == tree["class"]:
        if (node := _registered(tree["class"])) is not None:
            given, context = node.flatten_fn(given)
            if repr(context) != tree["context"]:
                raise InputError(f"input {path!r} must have {tree['context']}, not {context!r}")
    elif tree["type"] == "object" and not count:
        given = None
    renamed = list(getattr(given, "_fields", keys or ())) != keys and keys is not None
    if tree["type"] == "dict" or renamed or not isinstance(given, (tuple, list)):
        kind = tree.get("class", tree["type"]).rpartition(":")[2]
        raise InputError(f"input {path!r} must be a {kind}, not a {type(given).__name__}")
    if len(given) != count:
        raise InputError(f"input {path!r} must have {count} items, not {len(given)}")
    return given


def flatten(tree: Tree, given: Any, path: str, into: list[Any]) -> None:
    """Checks that ``given`` has the structure ``tree``, and appends its leaves to ``into``."""
    if isinstance(tree, int):
        into.append(given)
    elif "items" in tree:
        keys = tree.get("keys") or range(len(tree["items"]))
        for key, item, child in zip(keys, tree["items"], _children(tree, given, path), strict=True):
            flatten(item, child, f"{path}.{key}", into)
    elif repr(given) != repr(wanted := _value(tree)):
        shown = repr(given) if isinstance(given, (int, float, str)) else f"a {type(given).__name__}"
        raise InputError(f"input {path!r} was {wanted!r} at compile time, and cannot be {shown}")


def _maker(tree: Mapping[str, Any]) -> Callable[[list[Any]], Any]:
    keys = tree.get("keys")
    if tree["type"] == "namedtuple":
        module, _, name = tree["class"].partition(":")
        kind: Any = sys.modules.get(module)
        for part in name.split("."):
            kind = getattr(kind, part, None)
        if not isinstance(kind, type) or list(getattr(kind, "_fields", ())) != keys:
            new_class: Any = collections.namedtuple  # mypy takes only literal fields.
            kind = new_class(part, keys, rename=True)
        return kind._make
    if tree["type"] == "object" and (node := _registered(tree["class"])) is not None:
        return lambda items: node.unflatten_fn(items, ast.literal_eval(tree["context"]))
    if keys is not None:
        return lambda items: dict(zip(keys, items, strict=True))
    return list if tree["type"] == "list" else tuple


def builder(tree: Tree) -> Callable[[Sequence[Any]], Any]:
    """The function from a flat list of results to ``tree``.

    An object whose class is not loaded becomes a dict, or a tuple if its parts have no names.
    """
    if isinstance(tree, int):
        return operator.itemgetter(tree)
    if "items" not in tree:
        value = _value(tree)
        return lambda _: value
    make, parts = _maker(tree), [builder(item) for item in tree["items"]]
    return lambda results: make([part(results) for part in parts])


def subtrees(tree: Tree) -> Iterator[Tree]:
    """``tree`` and all that is in it, from left to right."""
    yield tree
    for item in () if isinstance(tree, int) else tree.get("items", ()):
        yield from subtrees(item)


def numeric_leaves(tree: Tree) -> list[Tree]:
    """The leaves of ``tree`` without the constants None and strings."""
    return [
        part
        for part in subtrees(tree)
        if isinstance(part, int) or ("value" in part and isinstance(_value(part), (int, float)))
    ]


def require_buildable(tree: Tree) -> Tree:
    for part in subtrees(tree):
        if isinstance(part, dict) and part["type"] == "object":
            try:
                ast.literal_eval(part["context"])
            except (ValueError, SyntaxError):
                raise ModelError(
                    f"the model returns a {part['class'].rpartition(':')[2]} that holds more than "
                    "tensors and plain constants; return its tensors instead"
                ) from None
    return tree

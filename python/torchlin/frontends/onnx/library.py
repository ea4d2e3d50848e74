"""The two parts of the ``onnx`` package that most models need: its messages and its schemas.

They are loaded without the rest. That would import ``ml_dtypes``, which takes most of a second to
register its thousands of loops with NumPy. Neither part can be loaded twice, so until ``onnx`` is
imported, a finder on ``sys.meta_path`` answers for just that part.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any


class _Loaded:
    """Gives a later ``import onnx`` a module that is loaded already, as none can be twice."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        origin = self._module.__file__
        return ModuleSpec(name, loader, origin=origin) if name == self._module.__name__ else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        sys.meta_path.remove(self)


def _part(name: str) -> ModuleType:
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        return importlib.import_module(name)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    sys.meta_path.insert(0, _Loaded(module))
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as pb

    native: Any
else:
    pb, native = _part("onnx.onnx_ml_pb2"), _part("onnx.onnx_cpp2py_export")

__all__ = ["native", "pb"]

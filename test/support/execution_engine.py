"""Runs Linalg with MLIR's own passes and its ExecutionEngine: a consumer that is not IREE."""

import ctypes

import numpy as np
from torch_mlir.execution_engine import ExecutionEngine
from torch_mlir.passmanager import PassManager
from torch_mlir.runtime import get_ranked_memref_descriptor

_TO_LLVM = """builtin.module(
  inline, one-shot-bufferize{
    bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},
  buffer-results-to-out-params{modify-public-functions},
  func.func(refback-munge-memref-copy, convert-linalg-to-loops, llvm-request-c-wrappers),
  memref-expand, expand-strided-metadata, lower-affine, convert-scf-to-cf, arith-expand,
  convert-complex-to-standard, convert-to-llvm, reconcile-unrealized-casts)"""


def bufferize(module):
    """Runs ``--one-shot-bufferize`` with its default options."""
    PassManager.parse("builtin.module(one-shot-bufferize)", module.context).run(module.operation)


def compile_with_mlir(module):
    """Gives ``call(inputs, like)``, where ``like`` has the shapes and dtypes of the results."""
    with module.context:
        PassManager.parse(_TO_LLVM).run(module.operation)
        engine = ExecutionEngine(module, opt_level=0)

    def call(inputs, like):
        results = [np.empty(x.shape, x.dtype) for x in like]
        arrays = [*(np.array(x, order="C") for x in inputs), *results]
        buffers = [ctypes.pointer(get_ranked_memref_descriptor(x)) for x in arrays]
        engine.invoke("main", *map(ctypes.pointer, buffers))
        return results

    return call

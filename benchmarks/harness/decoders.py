"""A language model on each runtime, behind one interface."""

from __future__ import annotations

import ctypes
import functools
import logging
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime

import torchlin
from benchmarks.models import decoder
from benchmarks.models.decoder import Array


class Decoder(Protocol):
    def reset(self) -> None: ...

    def __call__(self, ids: Array, total: int) -> Array:
        """The logits after ``ids``, with which the sequence has ``total`` tokens."""


class Torchlin:
    def __init__(self, path: Path, threads: int) -> None:
        self.session = torchlin.load(path, threads).session()
        self.takes_mask = len(self.session.signature.inputs) > 1

    def reset(self) -> None:
        self.session.reset()

    def __call__(self, ids: Array, total: int) -> Array:
        return self.session(ids, *[np.ones((1, total), np.int64)] * self.takes_mask)


class OnnxRuntime:
    """Runs a file of fused ops, with one buffer for past and present."""

    def __init__(self, model: Path | bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.binding = self.session.io_binding()
        self.buffers: list[Array] = []
        self.logits = np.empty(self.session.get_outputs()[0].shape, np.float32)
        self.binding.bind_ortvalue_output("logits", self._value(self.logits))
        for port in self.session.get_inputs()[2:]:
            buffer = self._value(np.zeros((*port.shape[:2], decoder.LONGEST, port.shape[3]), "f4"))
            present = port.name.replace("past_key_values", "present")
            self.binding.bind_ortvalue_input(port.name, buffer)
            self.binding.bind_ortvalue_output(present, buffer)

    def _value(self, array: Array) -> Any:
        self.buffers.append(array)
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)

    def reset(self) -> None:
        """The mask says how much of the buffers counts."""

    def __call__(self, ids: Array, total: int) -> Array:
        mask = np.ones((1, total), np.int64)
        self.binding.bind_cpu_input("input_ids", ids)
        self.binding.bind_cpu_input("attention_mask", mask)
        self.session.run_with_iobinding(self.binding)
        return self.logits.copy()


@functools.cache
def _llama_library() -> Any:
    import llama_cpp

    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    llama_cpp.llama_backend_init()
    return llama_cpp


class LlamaCpp:
    """Calls the C interface, past the Python wrapper's own work. Its cache is f16, its default."""

    def __init__(self, path: Path, threads: int, flash_attention: bool) -> None:
        self.library = llama = _llama_library()
        model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        if not model:
            raise RuntimeError(f"llama.cpp cannot load '{path}'")
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = decoder.LONGEST
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash_attention)
        self.context = llama.llama_init_from_model(model, options)
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def reset(self) -> None:
        self.library.llama_memory_clear(self.library.llama_get_memory(self.context), False)

    def __call__(self, ids: Array, total: int) -> Array:
        tokens = (ctypes.c_int32 * ids.size)(*ids.flat)
        batch = self.library.llama_batch_get_one(tokens, ids.size)
        if status := self.library.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode gave {status}")
        logits = self.library.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (1, 1, self.vocabulary)).copy()

"""Ways to make a model's ONNX file. Each gives a function that writes it and returns its inputs."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import onnx
from benchmarks.models.building import Example

Writer = Callable[[Path], list[np.ndarray]]


def exported(build: Callable[[], Example], *, legacy: bool = False) -> Writer:
    """Exports with static shapes, through ``torch.export`` or by the ``legacy`` tracer."""

    def write(path: Path) -> list[np.ndarray]:
        module, inputs = build()
        options = {"opset_version": 17} if legacy else {"external_data": False}
        names = [f"input_{position}" for position in range(len(inputs))]
        with torch.no_grad():
            torch.onnx.export(
                module, inputs, path, input_names=names, dynamo=not legacy, verbose=False, **options
            )
        return [tensor.numpy() for tensor in inputs]

    return write


def downloaded(repository: str, file: str, inputs: Callable[[], list[np.ndarray]]) -> Writer:
    """Copies a file from the Hugging Face hub as it is, with its symbolic sizes."""

    def write(path: Path) -> list[np.ndarray]:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)
        return inputs()

    return write


def quantized(source: Writer, *, signed: bool = False) -> Writer:
    """Quantizes in the QDQ format, calibrated on the model's inputs.

    Activations are unsigned, which ONNX Runtime runs much faster, and weights have a scale for each
    channel. ``signed`` gives the quantizer's defaults instead: int8, and one scale a tensor.
    """

    def write(path: Path) -> list[np.ndarray]:
        from onnxruntime import quantization

        with tempfile.TemporaryDirectory() as folder:
            floats = Path(folder, "floats.onnx")
            prepared = Path(folder, "prepared.onnx")
            inputs = source(floats)
            names = [value.name for value in onnx.load(floats).graph.input]
            feeds = iter([dict(zip(names, inputs, strict=True))])

            class Reader(quantization.CalibrationDataReader):
                def get_next(self) -> dict[str, np.ndarray] | None:
                    return next(feeds, None)

            quantization.quant_pre_process(floats, prepared, skip_symbolic_shape=True)
            quantization.quantize_static(
                prepared,
                path,
                Reader(),
                quant_format=quantization.QuantFormat.QDQ,
                per_channel=not signed,
                activation_type=quantization.QuantType["QInt8" if signed else "QUInt8"],
                weight_type=quantization.QuantType.QInt8,
            )
        return inputs

    return write


def dynamically_quantized(source: Writer) -> Writer:
    """Quantizes as Optimum does for AVX-512 VNNI: every product, also those with no weights."""

    def write(path: Path) -> list[np.ndarray]:
        from onnxruntime import quantization

        with tempfile.TemporaryDirectory() as folder:
            floats = Path(folder, "floats.onnx")
            inputs = source(floats)
            quantization.quantize_dynamic(
                floats, path, per_channel=True, extra_options={"MatMulConstBOnly": False}
            )
        return inputs

    return write

"""The hardware and the software of a run."""

from __future__ import annotations

import contextlib
import platform
import re
from importlib import metadata
from pathlib import Path

from torchlin.system.host import usable_cores

_FEATURES = {"avx2": "AVX2", "avx512f": "AVX-512", "avx512_vnni": "VNNI", "avx512_bf16": "bf16"}
_PACKAGES = {
    "iree-base-compiler": "IREE",
    "torch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "llama-cpp-python": "llama-cpp-python",
}


def describe_machine() -> str:
    cpu = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
    flags = cpu.get("flags", "").split()
    facts = [f"{field} {cpu[field]}" for field in ("cpu family", "model") if field in cpu]
    facts += [name for flag, name in _FEATURES.items() if flag in flags]
    facts += ["virtual"] * ("hypervisor" in flags)
    versions = []
    for package, name in _PACKAGES.items():
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(package)}")
    name = cpu.get("model name", platform.machine())
    return f"{usable_cores()} cores of an {name} ({', '.join(facts)}), with {', '.join(versions)}"

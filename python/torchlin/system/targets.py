"""What a ``target`` means: flags for ``iree-compile``, and what a machine needs to run the code."""

from __future__ import annotations

import functools
import platform
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin.errors import CompileError, UsageError
from torchlin.system.gpus import cuda_flags, vulkan_features
from torchlin.system.installation import iree_program

KEEP_F64 = "--iree-input-demote-f64-to-f32=false"
_COMMON_FLAGS = (
    "--iree-input-type=none",
    KEEP_F64,
    # From -O1 on IREE drops cf.assert, and with it every bounds check.
    "--iree-opt-strip-assertions=false",
    # Evaluating constants would compile and run a second program, and copy the weights again.
    "--iree-opt-const-eval=false",
)
_CPU_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-debug-symbols=false",
)
#: For each back end: the flag that names a chip, and the chip that is meant if none is named.
_GPUS = {
    "cuda": ("--iree-cuda-target", "sm_75"),
    "hip": ("--iree-rocm-target", "gfx942"),
    "vulkan": ("--iree-vulkan-target", "rdna3"),
    "metal": ("--iree-metal-target-platform", "macos"),
}
_BASELINES = {"x86_64": "x86-64", "aarch64": "generic"}
#: The features that kernels may use, and that a CPU must therefore have. All others are turned off:
#: they gain a kernel nothing, and a virtual machine often hides them.
_USED_BY_KERNELS = re.compile(
    r"sss?e\d?(\.\d|a)?|avx.*|fma4?|f16c|bmi2?|lzcnt|popcnt|movbe|gfni|xop|tbm|egpr|ndd"
    r"|neon|lse|rcpc|dotprod|i8mm|bf16|fullfp16|fp16fml|sve2?|sme2?"
)
#: What every CPU of its architecture has.
_UNIVERSAL = {"64bit", "cmov", "cx8", "fxsr", "mmx", "x87", "sse", "neon"}


@dataclass(frozen=True)
class Target:
    name: str
    #: ``x86_64`` or ``aarch64``; for a GPU, the name of IREE's driver.
    architecture: str
    flags: tuple[str, ...]
    #: LLVM's names for the features of a CPU, or what a Vulkan device must offer.
    features: tuple[str, ...] = ()
    #: For a CPU: LLVM's name for it, and its features as a compiler's option, on or off.
    cpu: str = ""
    feature_flags: str = ""
    #: The other CPUs that the same file has code for, from the least to the best.
    better: tuple[Target, ...] = ()

    @property
    def is_cpu(self) -> bool:
        return self.architecture not in _GPUS

    @property
    def required_features(self) -> list[str]:
        return [name for name in self.features if name not in _UNIVERSAL]


def is_gpu(architecture: str) -> bool:
    return architecture in _GPUS


def host_architecture() -> str:
    name = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


def compiler_program() -> str:
    if (program := iree_program("iree-compile")) is None:
        raise CompileError("iree-compile is missing: install iree-base-compiler")
    return program


def _device(flags: Sequence[str]) -> str:
    """The compiler's description of the device that ``flags`` select."""
    command = [compiler_program(), "-", "--compile-to=preprocessing", *flags]
    return subprocess.run(command, input="", capture_output=True, text=True, check=False).stdout


def _setting(device: str, name: str) -> str:
    found = re.search(rf'\b{name} = "([^"]*)"', device)
    return found[1] if found else ""


def _cpu(name: str, architecture: str, llvm_name: str) -> Target | None:
    """The CPU ``llvm_name``, left with only the features that are checked when its code loads."""
    triple = f"--iree-llvmcpu-target-triple={architecture}-unknown-unknown-eabi-elf"
    flags = (*_COMMON_FLAGS, *_CPU_FLAGS, *[triple] * (llvm_name != "host"))
    device = _device([*flags, f"--iree-llvmcpu-target-cpu={llvm_name}"])
    words = _setting(device, "cpu_features").split(",")
    is_on = {word[1:]: word[0] == "+" for word in words if word}
    if not is_on and name != "cpu":  # An unknown CPU has no features.
        return None
    used = {feature for feature in is_on if is_on[feature] and _USED_BY_KERNELS.fullmatch(feature)}
    if architecture == "aarch64":
        # The name of an Arm CPU would bring in its whole version of the architecture, unlisted.
        bare = target_with(sorted(used | {"neon"}))
        features, cpu, listed = bare.features, bare.cpu, bare.feature_flags
    else:
        features, cpu = tuple(sorted(used)), _setting(device, "cpu")
        off = sorted(is_on.keys() - used - _UNIVERSAL)
        listed = ",".join([*(f"-{each}" for each in off), *(f"+{each}" for each in features)])
    flags += (f"--iree-llvmcpu-target-cpu={cpu}", f"--iree-llvmcpu-target-cpu-features={listed}")
    return Target(name, architecture, flags, features, cpu, listed)


@functools.cache
def _find(name: str) -> Target | None:
    kind, _, chip = name.partition(":")
    if kind in _GPUS:
        flag, default = _GPUS[kind]
        flags = [*_COMMON_FLAGS, f"--iree-hal-target-device={kind}", f"{flag}={chip or default}"]
        if kind == "metal":  # Apple's compiler exists only on a Mac: keep the kernels as source.
            flags.append("--iree-metal-compile-to-metallib=false")
        device = _device(flags) if chip or kind == "vulkan" else ""
        if chip and "#iree_gpu.target<" not in device:
            raise UsageError(f"IREE knows no {kind} target {chip!r}: try '{kind}:{default}'")
        if kind == "cuda":
            flags += cuda_flags(_setting(device, "arch") or default)
        return Target(name, kind, tuple(flags), vulkan_features(device) if kind == "vulkan" else ())
    if name == "cpu":
        return _cpu(name, host_architecture(), "host")
    for architecture, baseline in _BASELINES.items():
        llvm_name = baseline if name == architecture else name
        if name != "host" and (found := _cpu(name, architecture, llvm_name)):
            return found
    return None


def target_with(features: Sequence[str]) -> Target:
    """A CPU that has these features, under LLVM's names, and what they imply."""
    architecture = "aarch64" if {"neon", "dotprod"} & {*features} else "x86_64"
    # macOS and Windows keep the register x18 for themselves.
    implied = ["reserve-x18"] if architecture == "aarch64" else []
    listed = ",".join(f"+{name}" for name in [*features, *implied])
    return Target(architecture, architecture, (), tuple(features), _BASELINES[architecture], listed)


def _merit(target: Target) -> tuple[int, ...]:
    """Orders CPUs by the width of their vectors, their dot products of bytes, and the rest."""
    has = set(target.features)
    has_dot_products = not has.isdisjoint({"avx512vnni", "avxvnni", "dotprod"})
    return "avx512bw" in has, "avx2" in has, has_dot_products, len(has)


def _several(names: Sequence[str]) -> Target:
    """Gives the least of some CPUs, with the others as its ``better``."""
    targets = [find_target(name.strip()) for name in names]
    if gpus := [target.name for target in targets if not target.is_cpu]:
        raise UsageError(f"only CPUs can share a file: compile for {gpus[0]} apart")
    if len(architectures := sorted({target.architecture for target in targets})) > 1:
        raise UsageError(f"a file serves one architecture, not {' and '.join(architectures)}")
    least, *better = sorted({target.features: target for target in targets}.values(), key=_merit)
    return replace(least, better=tuple(better))


def find_target(name: str) -> Target:
    """Finds a target, or several CPUs whose names have commas between them."""
    if isinstance(name, str) and "," in name:
        return _several(name.split(","))
    well_formed = isinstance(name, str) and re.fullmatch(r"[\w:.-]+", name)
    if not well_formed or (target := _find(name)) is None:
        raise UsageError(
            f"unknown target {name!r}: expected cpu, x86_64, aarch64, a CPU as LLVM names it "
            "(x86-64-v3, znver4, neoverse-n1), a string of several CPUs with commas, "
            f"or one of {', '.join(_GPUS)}"
        )
    return target

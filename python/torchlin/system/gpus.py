"""What a CUDA module needs of the compiler, and what a Vulkan module assumes of its device.

Vulkan runs any valid kernel, so one that counts on another width of subgroups gives wrong values
and no error. The drivers of CUDA and HIP refuse code for another chip by themselves.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

#: For each maker: Vulkan's number for it, and IREE's names for its architectures.
_MAKERS = {
    "AMD": (0x1002, r"gfx|[rc]dna"),
    "NVIDIA": (0x10DE, r"sm_"),
    "Arm": (0x13B5, r"valhall|mali"),
    "Qualcomm": (0x5143, r"adreno"),
    "Broadcom": (0x14E4, r"videocore"),
    "Mesa": (0x10005, r"llvmpipe"),
}


def cuda_flags(architecture: str) -> list[str]:
    """Turns off the parts of IREE that fail for NVIDIA's chips. See ``docs/iree-faults.md``."""
    settings = ["use-reduction-vector-distribution=false", "test-tile-and-fuse-vectorize"]
    if architecture in ("sm_75", "turing"):
        ways = "tile-and-fuse-matmul", "igemm", "vector-distribution"
        settings += [f"use-{way}=false" for way in ways]
    return [f"--iree-codegen-llvmgpu-{setting}" for setting in settings]


def vulkan_features(description: str) -> tuple[str, ...]:
    """Reads a target's needs from its description. Without subgroup ops, any device will do."""
    chip = re.search(r'arch = "([^"]*)"', description)
    widths = re.search(r"subgroup_size_choices = \[([\d, ]+)\]", description)
    if chip is None or widths is None or "subgroup = none" in description:
        return ("maker:any",)
    makers = [name for name, (_, chips) in _MAKERS.items() if re.match(chips, chip[1])]
    return (
        *(f"maker:{name}" for name in makers),
        *(f"subgroups:{width}" for width in widths[1].split(", ")),
        *["matrices:yes"] * ("mma = [" in description),
    )


def vulkan_problem(features: Sequence[str], device: str) -> str | None:
    """Says why ``device``, as the runtime describes it, does not suit these ``features``."""

    def fact(pattern: str) -> str:
        found = re.search(pattern, device, re.MULTILINE)
        return found[1] if found else "0"

    name = fact(r"^name: (.*)")
    least, most = (int(fact(rf"{end}SubgroupSize=(\d+)")) for end in ("min", "max"))
    for kind, _, value in (feature.partition(":") for feature in features):
        if kind == "maker" and value in _MAKERS:
            if _MAKERS[value][0] != int(fact(r"^vendor_id: (\w+)"), 16):
                return f"it is for a device from {value}, and this one is {name}"
        elif kind == "subgroups" and not least <= int(value) <= most:
            return f"it needs subgroups of {value}, which {name} does not have"
        elif kind == "matrices" and fact(r"cooperativeMatrix=(\w+)") != "yes":
            return f"it needs cooperative matrices, which {name} does not have"
    return None

"""A Vulkan module runs only on the kind of device that it was built for."""

import numpy as np
import pytest

import torchlin
from support.with_onnx import assert_same, model, node, reference
from torchlin.errors import RunError
from torchlin.runtime.devices import open_device
from torchlin.system.gpus import vulkan_problem
from torchlin.system.targets import find_target


def device(vendor, least, most, matrices):
    return (
        f"name: This GPU\nvendor_id: {vendor}\nfeatures: cooperativeMatrix={matrices}\n"
        f"subgroup: size={most} minSubgroupSize={least} maxSubgroupSize={most}\n"
    )


@pytest.mark.parametrize(
    ("target", "description", "problem"),
    [
        ("vulkan", device("0x1002", 32, 64, "yes"), None),
        ("vulkan", device("0x10de", 32, 32, "yes"), "from AMD, and this one is This GPU"),
        ("vulkan", device("0x1002", 64, 64, "yes"), "subgroups of 32"),
        ("vulkan", device("0x1002", 32, 64, "no"), "cooperative matrices"),
        ("vulkan", "", "from AMD"),
        ("vulkan:rtx3090", device("0x10de", 32, 32, "yes"), None),
        ("vulkan:vp_android_baseline_2022", device("0x8086", 8, 32, "no"), None),
    ],
)
def test_a_target_is_held_against_a_device(target, description, problem):
    found = vulkan_problem(find_target(target).required_features, description)
    assert found is None if problem is None else problem in found


@pytest.fixture
def network():
    try:
        if "llvmpipe" not in open_device("vulkan", None).description:
            pytest.skip("the first Vulkan device is not Mesa's software device")
    except RunError:
        pytest.skip("there is no Vulkan device; Debian's mesa-vulkan-drivers give one")
    rng = np.random.default_rng(0)
    x, w, m = (rng.normal(size=s).astype("f") for s in [(2, 3, 16, 16), (64, 3, 3, 3), (64, 128)])
    nodes = [
        node("Conv", "x w", "c"),
        node("Relu", "c", "r"),
        node("GlobalAveragePool", "r", "p"),
        node("Flatten", "p", "f"),
        node("MatMul", "f m", "z"),
        node("Softmax", "z"),
    ]
    return model(nodes, {"x": x}, {"w": w / 5, "m": m / 8}), x


def test_the_software_device_refuses_a_module_for_another(network, tmp_path):
    compiled = torchlin.compile(network[0], target="vulkan")
    compiled.save(tmp_path / "model.vmfb")
    for use in lambda: compiled(network[1]), lambda: torchlin.load(tmp_path / "model.vmfb"):
        with pytest.raises(RunError, match=r"for another GPU .* this one is llvmpipe"):
            use()


@pytest.mark.parametrize("chip", ["llvmpipe", "vp_android_baseline_2022"])
def test_the_software_device_runs_its_own_modules(network, chip):
    proto, x = network
    assert_same(torchlin.compile(proto, target=f"vulkan:{chip}")(x), reference(proto, [x]))

"""The overloads that ATen tags as core."""

import functools

import torch


@functools.cache
def core_overloads():
    schemas = [s for s in torch._C._jit_get_all_schemas() if s.name.startswith("aten::")]
    packets = [(getattr(torch.ops.aten, s.name[6:], None), s.overload_name) for s in schemas]
    overloads = [getattr(packet, name or "default", None) for packet, name in packets]
    return [op for op in overloads if op is not None and torch.Tag.core in op.tags]

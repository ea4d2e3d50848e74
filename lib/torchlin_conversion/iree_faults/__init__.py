"""Guards against faults in IREE. ``docs/iree-faults.md`` lists them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_conversion.composites import inline_composites, separate_composites
from torchlin_conversion.foreign import normalize
from torchlin_conversion.iree_faults.assembly import guard_concats, guard_elements, guard_inserts
from torchlin_conversion.iree_faults.bindings import guard_bindings
from torchlin_conversion.iree_faults.complex_fills import guard_complex_fills
from torchlin_conversion.iree_faults.control_flow import guard_control_flow
from torchlin_conversion.iree_faults.indices import guard_indices
from torchlin_conversion.iree_faults.late_checks import guard_late_checks
from torchlin_conversion.iree_faults.long_sums import guard_long_sums
from torchlin_conversion.iree_faults.look_ups import guard_look_ups
from torchlin_conversion.iree_faults.pads import guard_pads
from torchlin_conversion.iree_faults.products import guard_products
from torchlin_conversion.iree_faults.scalars import guard_carried_scalars, guard_host_scalars
from torchlin_conversion.iree_faults.subnormals import guard_subnormals
from torchlin_conversion.iree_faults.totals import guard_totals
from torchlin_conversion.iree_faults.uniform_sums import guard_uniform_sums
from torchlin_conversion.iree_faults.windows import guard_windows
from torchlin_ir.maths.expansion import expand_math


def _guard_foreign_forms(root: ir.Operation) -> None:
    if normalize(root):
        inline_composites(root)


_GUARDS: dict[str, Callable[[ir.Operation], None]] = {
    "foreign-forms": _guard_foreign_forms,
    "math": expand_math,
    "late-checks": guard_late_checks,
    "concats": guard_concats,
    "elements": guard_elements,
    "complex-fills": guard_complex_fills,
    "inserts": guard_inserts,
    "carried-scalars": guard_carried_scalars,
    "host-scalars": guard_host_scalars,
    "pads": guard_pads,
    "windows": guard_windows,
    "uniform-sums": guard_uniform_sums,
    "subnormals": guard_subnormals,
    "products": guard_products,
    "long-sums": guard_long_sums,
    "bindings": guard_bindings,
    "look-ups": guard_look_ups,
    "totals": guard_totals,
    "indices": guard_indices,
    "control-flow": guard_control_flow,
}
#: All guards, in the order in which they run.
GUARDS = tuple(_GUARDS)
#: On a module: the guards that it already has.
APPLIED = "torchlin.guards"


def guard_for_iree(
    root: ir.Operation, names: Iterable[str] = GUARDS, inlines_all: bool = False
) -> None:
    """Rewrites Linalg on tensors, in place, to a form that IREE compiles correctly.

    The values stay the same. A guard that ``root`` already has is not applied again. A user's
    composites stay calls, unless ``inlines_all``.
    """
    wanted = set(names)
    if unknown := sorted(wanted - set(GUARDS)):
        raise ValueError(f"there is no guard '{unknown[0]}': the guards are {', '.join(GUARDS)}")
    done = [x.value for x in root.attributes[APPLIED]] if APPLIED in root.attributes else []
    with root.context, ir.Location.unknown():
        # IREE would inline them too, and then fuse ops that no guard saw together.
        if inline_composites(root, users_too=inlines_all and not done):
            PassManager.parse(f"{root.name}(cse,canonicalize,cse)").run(root)
        separate_composites(root)
        for name in GUARDS:
            if name in wanted and name not in done:
                _GUARDS[name](root)
                done.append(name)
                root.attributes[APPLIED] = ir.ArrayAttr.get([ir.StringAttr.get(x) for x in done])

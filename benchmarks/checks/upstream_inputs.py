"""Counts the functions of torch-mlir's own conversion tests that torchlin converts.

    python -m benchmarks.checks.upstream_inputs TORCH_MLIR_CHECKOUT [--verbose]

Each function is converted alone, as ``torchlin-opt --convert-torch-to-linalg`` would. It counts as
converted if the result verifies and holds no Torch op or type. The exit status is 1 if any function
is neither converted nor refused with a reason.
"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

from torch_mlir import ir

from torchlin.frontends.mlir import new_context
from torchlin.passes.steps import steps_of
from torchlin_conversion.report import LoweringError
from torchlin_ir import emit

FOLDERS = ["Linalg", "TMTensor", "Arith", "SCF", "Tensor", "Tosa", "Stablehlo"]
FOLDERS = [*(f"TorchTo{name}" for name in FOLDERS), "TorchOnnxToTorch"]


def functions(part):
    """For each function in the text ``part``: its name, and a module with it and what it uses."""
    context = new_context()
    context.attach_diagnostic_handler(lambda _: True)
    whole = ir.Module.parse(part, context).operation
    for number, op in enumerate(emit.walk(whole)):
        if op.name == "func.func" and len(op.regions[0].blocks):
            module = whole.clone(ip=False).operation
            everything = emit.walk(module)
            chosen = everything[number]
            used = {x.attributes["callee"] for x in everything if x.name == "func.call"}
            for other in [x for x in everything if x.name == "func.func" and x != chosen]:
                if (
                    ir.FlatSymbolRefAttr.get(other.attributes["sym_name"].value, context)
                    not in used
                ):
                    other.erase()
            yield op.attributes["sym_name"].value, module


def outcome(module, steps):
    try:
        with module.context, ir.Location.unknown():
            for step in steps:
                step.run(module)
    except LoweringError as error:
        return "refused", error.refused[0].message
    except Exception as error:
        return "failed", f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    left = re.search(r'!torch\.\w+|= "?torch(_c)?\.\w+', module.get_asm(large_resource_limit=0))
    return ("failed", f"{left[0]} is left") if left else ("converted", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path, help="a folder with torch-mlir's test/Conversion")
    parser.add_argument("--verbose", action="store_true", help="also list each refusal")
    options = parser.parse_args()
    root = options.checkout / "test" / "Conversion"
    paths = [path for folder in FOLDERS for path in sorted((root / folder).glob("*.mlir"))]
    if not paths:
        parser.error(f"'{root}' has no conversion tests")
    steps, counts = steps_of([("convert-torch-to-linalg", "")], None), Counter()
    for path in paths:
        for part in re.split(r"(?m)^// -----+", path.read_text()):
            try:
                found = [(name, *outcome(module, steps)) for name, module in functions(part)]
            except ir.MLIRError as error:
                said = error.error_diagnostics[0].message
                found = [
                    (name, "unreadable", said)
                    for name in re.findall(r"(?m)^\s*func.func @([\w.$]+)", part)
                ]
            for name, result, why in found:
                counts[result] += 1
                if result == "failed" or (options.verbose and why):
                    print(f"{result}: {path.relative_to(root)}: {name}: {why}")
    print(f"{counts.total()} functions:", ", ".join(f"{n} {x}" for x, n in counts.most_common()))
    return int(bool(counts["failed"]))


if __name__ == "__main__":
    sys.exit(main())

"""Runs models for Arm CPUs on IREE's own runtime for Arm, under qemu."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from support.host import HOST
from torchlin.errors import RunError
from torchlin.runtime.ports import Converter, is_torch
from torchlin_schedule.machine import Machine

_ROOT = Path(__file__).parents[2]
_HOME = _ROOT / ".venv" / "arm"
#: LLVM and qemu both know these CPUs. The first has neither dot products nor atomic additions.
CPUS = {
    "cortex-a53": Machine.with_features(["neon"]),
    "neoverse-n1": Machine.with_features(["neon", "dotprod"]),
}
#: For the tests of the instructions that they add. qemu's model `max` stands in for them.
RECENT_CPUS = {"neoverse-v1": Machine.with_features(["neon", "dotprod", "bf16", "i8mm"])}


def target_of(machine):
    """``cpu``, unless ``machine`` has to be emulated."""
    if machine is None or not machine.is_arm or HOST.is_arm:
        return "cpu"
    cpus = CPUS | RECENT_CPUS
    return next(name for name, each in cpus.items() if each.features == machine.features)


@functools.cache
def _emulator():
    subprocess.run([_ROOT / "tools" / "setup-arm"], check=True, timeout=1200)
    return _HOME / "usr/bin/qemu-aarch64-static", "-L", _HOME / "usr/aarch64-linux-gnu"


def command(cpu):
    """The start of a command that runs a program for Arm on ``cpu``."""
    return *_emulator(), "-cpu", cpu if cpu in CPUS else "max,sve256=on"


def c_compiler():
    """The command of a C compiler for Arm, and what it needs in its environment."""
    _emulator()
    libraries = {"LD_LIBRARY_PATH": str(_HOME / "usr/lib/x86_64-linux-gnu")}
    return [_HOME / "usr/bin/arm-cc", f"--sysroot={_HOME}"], libraries


class Model:
    """Calls ``compiled``, which takes and gives tensors, in a new process each time."""

    def __init__(self, compiled, cpu, threads=2):
        self._compiled, self._cpu, self._threads = compiled, cpu, threads
        self.signature = compiled.signature

    def _run(self, folder, flags):
        driver = "local-task" if self._threads > 1 else "local-sync"
        done = subprocess.run(
            [
                *command(self._cpu),
                _HOME / "runtime/iree/_runtime_libs/iree-run-module",
                *["--module=model.vmfb", "--function=main", f"--device={driver}"],
                *[f"--task_topology_group_count={self._threads}", *flags],
            ],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=1200,
        )
        assert done.returncode >= 0, f"signal {-done.returncode}: {done.stderr}"
        if done.returncode:
            raise RunError(f"the model stopped: {done.stderr}")
        return done.stdout

    def __call__(self, *given):
        inputs, outputs = (
            [*map(Converter, ports)] for ports in (self.signature.inputs, self.signature.outputs)
        )
        as_torch = any(map(is_torch, given))
        with tempfile.TemporaryDirectory() as name:
            folder, flags = Path(name), []
            self._compiled.save(folder / "model.vmfb")
            if (archive := self._compiled._artifact.weights) is not None:
                archive.data.tofile(folder / "model.irpa")
                flags.append("--parameters=model.irpa")
            for n, (port, x) in enumerate(zip(inputs, given, strict=True)):
                if port.dtype.is_complex:  # The tool cannot parse the name of such a type.
                    np.save(folder / f"x{n}.npy", port.to_dense(x))
                    flags.append(f"--input=@x{n}.npy")
                    continue
                (x := port.to_array(x)).tofile(folder / f"x{n}.bin")
                kind = "x".join([*map(str, x.shape), port.dtype.storage])
                flags.append(f"--input={kind}=@x{n}.bin")
            shapes = [port.shape for port in self.signature.outputs]
            # A .npy file cannot hold every type, so dynamic sizes come from a listing.
            if any(isinstance(size, str) for shape in shapes for size in shape):
                listing = self._run(folder, [*flags, "--output_max_element_count=0"]).splitlines()
                shapes = [re.findall(r"(\d+)x", line.partition("=")[0]) for line in listing[2::2]]
            self._run(folder, flags + [f"--output=@y{n}.bin" for n in range(len(outputs))])
            results = [
                port.from_array(np.fromfile(folder / f"y{n}.bin", port.carrier), as_torch)
                for n, port in enumerate(outputs)
            ]
        results = [y.reshape([*map(int, s)]) for y, s in zip(results, shapes, strict=True)]
        return results[0] if len(results) == 1 else tuple(results)

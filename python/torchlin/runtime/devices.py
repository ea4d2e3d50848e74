"""IREE devices: one for each driver and thread count, shared by all models of the process."""

from __future__ import annotations

import ctypes
import math
import os
import weakref
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt
from numpy.typing import NDArray

from torchlin.artifact import Artifact, status_text, vm_instance
from torchlin.errors import RunError, UsageError
from torchlin.system.gpus import vulkan_problem
from torchlin.system.host import allowed_cores, usable_cores, workers_keep_affinity
from torchlin.system.locks import Mutex
from torchlin.system.memory import aligned
from torchlin.system.targets import find_target, host_architecture
from torchlin_ir.abi import MOST_THREADS

#: IREE's kernels assume this of every buffer.
_ALIGNMENT = 64
#: Below this many bytes, copying an input is quicker than looking at its address.
_WORTH_BORROWING = 4096
#: Keeps up to 64 freed buffers, of 2 GiB in all, for the next call.
_POOL = "caching:*=*;2gib;64"
#: Scratch space for the schedule's kernels. IREE's default, the L2 cache's size, can be too small.
_WORKER_MEMORY = 1 << 20
#: In format 1, a program's stack frame grows with its length.
_WORKER_STACK = 8 << 20
_MAPPABLE = int(rt.MemoryType.DEVICE_LOCAL | rt.MemoryType.HOST_VISIBLE)
_USAGE = int(rt.BufferUsage.DEFAULT | rt.BufferUsage.MAPPING)
_IMMUTABLE = int(rt.BufferUsage.SHARING_IMMUTABLE)

Array = NDArray[Any]


def never_free(thing: object) -> None:
    """Keeps ``thing`` alive, even while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    rt.disable_leak_checker()


class CpuDevice:
    """Shares memory with NumPy."""

    def __init__(self, hal: Any, has_workers: bool = False) -> None:
        self.hal = hal
        self.has_workers = has_workers
        #: The calls that are using its workers.
        self.users: set[object] = set()
        self.allocator = hal.allocator
        self.module = rt.create_hal_module(vm_instance(), hal)

    def put(self, array: Array, borrowed: list[Array], pooled: bool = True) -> Any:
        """Gives a buffer with the elements of ``array``. For ``pooled``, see ``empty``.

        An array in whose memory the buffer lies joins ``borrowed``, which must keep it alive.
        """
        if array.nbytes >= _WORTH_BORROWING:
            flags = array.flags  # IREE never writes to it, but asks for the right to.
            if flags.c_contiguous and flags.writeable and not array.ctypes.data % _ALIGNMENT:
                borrowed.append(array)
                return self.share(array)
            if not pooled:
                (copy := self.empty(array.shape, array.dtype, pooled))[...] = array
                borrowed.append(copy)
                return self.share(copy)
        elements = np.ascontiguousarray(array)
        return self.allocator.allocate_buffer_copy(_MAPPABLE, _USAGE, self.hal, elements)

    def trim_after(self, owner: object, held: list[Any]) -> None:
        """Once ``owner`` is gone, drops ``held`` and gives back the buffers that the pool keeps."""
        weakref.finalize(owner, self._trim, held, os.getpid()).atexit = False

    def _trim(self, held: list[Any], process: int) -> None:
        if process == os.getpid():  # After a fork, a thread that is gone may hold the pool's lock.
            held.clear()
            self.allocator.trim()

    def share(self, array: Array) -> Any:
        """Gives a buffer in the memory of ``array``, which is aligned."""
        return self.allocator.import_host_allocation(array, _MAPPABLE, _USAGE)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], pooled: bool) -> Array:
        """Makes an aligned array. Only static sizes are ``pooled``: each size keeps a buffer."""
        size = math.prod(shape) * dtype.itemsize
        if not pooled:
            return aligned(size).view(dtype).reshape(shape)
        return self.allocator.allocate_buffer(_MAPPABLE, _USAGE, size).map().asarray(shape, dtype)

    def get(self, view: Any, dtype: np.dtype[Any]) -> Array:
        array = view.map().asarray(view.shape, dtype)
        return array.copy() if view.get_buffer().allowed_usage() & _IMMUTABLE else array


class GpuDevice(CpuDevice):
    """Has memory of its own: everything is copied."""

    def __init__(self, hal: Any, description: str) -> None:
        super().__init__(hal)
        self.description = description

    def put(self, array: Array, borrowed: list[Array], pooled: bool = True) -> Any:
        memory, usage = int(rt.MemoryType.DEVICE_LOCAL), int(rt.BufferUsage.DEFAULT)
        elements = np.ascontiguousarray(array)
        return self.allocator.allocate_buffer_copy(memory, usage, self.hal, elements)

    def get(self, view: Any, dtype: np.dtype[Any]) -> Array:
        if not view.byte_length:
            return np.empty(view.shape, dtype)
        source, memory = view.get_buffer(), rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE
        usage = rt.BufferUsage.TRANSFER_TARGET | rt.BufferUsage.MAPPING_SCOPED
        staging = self.allocator.allocate_buffer(int(memory), int(usage), source.byte_length())
        done = self.hal.create_semaphore(0)
        self.hal.queue_copy(source, staging, [(done, 0)], [(done, 1)])
        done.wait(1)
        return staging.map().asarray(view.shape, dtype).copy()


_devices: dict[tuple[str, int], CpuDevice] = {}
_creating = Mutex()
os.register_at_fork(after_in_child=_devices.clear)  # A child has none of the workers.


def check_threads(threads: int | None) -> None:
    whole = isinstance(threads, (int, np.integer))
    if threads is not None and not (whole and 1 <= threads <= MOST_THREADS):
        raise UsageError(f"threads must be None or from 1 to {MOST_THREADS}, not {threads!r}")


def thread_count(threads: int | None) -> int:
    """Gives the threads of a call. More than there are cores would only wait for one another."""
    return int(min(threads or usable_cores(), len(allowed_cores()), MOST_THREADS))


def _first_gpu(driver: Any) -> GpuDevice:
    if not (found := driver.query_available_devices()):
        raise RuntimeError("there is none")
    number = found[0]["device_id"]
    return GpuDevice(driver.create_device(number), driver.dump_device_info(number))


def check_gpu(artifact: Artifact, device: CpuDevice) -> None:
    """Refuses a device that would run the module's kernels, but not rightly."""
    build, problem = artifact.build, None
    if isinstance(device, GpuDevice) and build.architecture == "vulkan":
        features = build.features or find_target(build.target).features  # Early files list none.
        problem = vulkan_problem(features, device.description)
    elif build.architecture == "metal" and host_architecture() != "aarch64":
        problem = "it is for Apple silicon"
    if problem:
        raise RunError(
            f"{artifact.label} was compiled for another GPU ({build.target}): {problem}. "
            "Compile it for this one, as in 'vulkan:ampere' or 'vulkan:llvmpipe'"
        )


def _create(driver_name: str, threads: int) -> CpuDevice:
    # A count, unlike IREE's default, does not pin each worker to a core of its own. Pinning
    # them gains nothing, and nor does letting them spin for work.
    flags = {
        "--task_topology_group_count": (threads, 0),
        "--task_worker_local_memory": (_WORKER_MEMORY, 0),
        "--task_worker_stack_size": (_WORKER_STACK, 128 << 10),
    }
    rt.parse_flags(*(f"{flag}={ours}" for flag, (ours, _) in flags.items()))
    try:
        with workers_keep_affinity():
            driver = rt.create_hal_driver(driver_name)
            if threads:
                device = CpuDevice(driver.create_default_device(allocators=[_POOL]), threads > 1)
            else:
                device = _first_gpu(driver)
    except (RuntimeError, ValueError, IndexError) as error:
        raise RunError(f"cannot open a {driver_name} device: {status_text(error)}") from None
    finally:
        # They are global: back to the defaults.
        rt.parse_flags(*(f"{flag}={default}" for flag, (_, default) in flags.items()))
    never_free((driver, device))  # Results go back to its pool when they die, however late.
    return device


def open_device(gpu: str | None, threads: int | None) -> CpuDevice:
    """Opens the first device of the driver ``gpu``, or the CPU with ``threads`` threads."""
    count = 0 if gpu else thread_count(threads)
    key = (gpu or ("local-sync" if count == 1 else "local-task"), count)
    return _devices.get(key) or _creating.run(_device_for, key)


def _device_for(key: tuple[str, int]) -> CpuDevice:
    if key not in _devices:
        _devices[key] = _create(*key)
    return _devices[key]

"""Keeps the caller's floating-point mode out of a compile.

A thread may flush subnormals, as after ``torch.set_flush_denormal`` or once it has loaded a library
that was built with ``-ffast-math``, or may round in another direction. NumPy and Python obey that
mode, so it would reach the folded constants, and through the cache other processes.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

#: Python itself links the C math library.
_LIBM = ctypes.CDLL(None)
_FE_DFL_ENV = ctypes.c_void_p(-1)
#: Room for an ``fenv_t``, which takes 32 bytes on x86-64 and 8 on Arm.
_Environment = ctypes.c_uint64 * 16


@contextmanager
def default_float_mode() -> Iterator[None]:
    """Rounds to the nearest, keeps subnormals and traps nothing, then restores the thread's mode.

    Threads and processes that start meanwhile have this mode too.
    """
    _LIBM.fegetenv(callers := _Environment())
    try:
        _LIBM.fesetenv(_FE_DFL_ENV)
        yield
    finally:
        _LIBM.fesetenv(callers)

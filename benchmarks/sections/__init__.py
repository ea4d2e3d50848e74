"""The sections of the benchmark. Each is a module with a ``SECTION``."""

#: In running order: ``memory`` and ``inference`` take the modules that ``compiling`` has built.
NAMES = (
    "compiling",
    "memory",
    "inference",
    "calls",
    "library",
    "fleet",
    "decoding",
    "exported",
    "optimize",
    "ops",
    "torch_compile",
)

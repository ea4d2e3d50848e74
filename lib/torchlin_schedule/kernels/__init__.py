"""The kernels. Each takes its vector width and register count from the machine."""

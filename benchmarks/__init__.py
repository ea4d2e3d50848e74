"""The project's benchmark. ``python -m benchmarks --help`` tells how to run it."""

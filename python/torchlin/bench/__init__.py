"""``torchlin bench``: a model's latency, beside that of other runtimes."""

from torchlin.bench.race import bench
from torchlin.bench.report import Benchmark

__all__ = ["Benchmark", "bench"]

"""The models of the benchmark, and the code that writes them as files."""

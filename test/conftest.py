import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Each test worker has one core.

settings.register_profile(
    "quick",
    max_examples=3,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("full", settings.get_profile("quick"), max_examples=25)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add long suites and downloaded models")


def _profile(config):
    return "full" if config.getoption("--full") else "quick"


def pytest_collectstart(collector):
    """For each file, since importing PyTorch's OpInfo loads an unseeded, longer profile."""
    settings.load_profile(_profile(collector.config))


def pytest_collection_modifyitems(config, items):
    settings.load_profile(_profile(config))
    if not config.getoption("--full"):
        long = [item for item in items if item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=long)
        items[:] = [item for item in items if not item.get_closest_marker("full")]

from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def logs():
    """The benchmarks' simulators and their truth, as attributes of one module."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2])
        import_module("benchmarks.logs.truth")
        import_module("benchmarks.logs.tuned_on")
        return import_module("benchmarks.logs")


@pytest.fixture
def data():
    return Path(__file__).parent / "data"

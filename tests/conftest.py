import os
from pathlib import Path

import pytest
from hypothesis import settings

import detector  # noqa: F401 (turns telemetry off before a test loads ONNX Runtime)
from topologies.lab.isolation import obstacle

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("lab") and (reason := obstacle()):
        must_run = os.environ.get("CI") and os.geteuid() == 0
        (pytest.fail if must_run else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """The folder of public captures beside the checkout."""
    if not (DATA / "labels.csv").exists():
        pytest.skip(f"needs the public captures in {DATA}")
    return DATA

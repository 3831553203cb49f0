from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of public captures beside the checkout."""
    if not (DATA / "labels.csv").exists():
        pytest.skip("needs the public captures in ../shared/data")
    return DATA

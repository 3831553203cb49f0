from functools import partial

import pytest

from tests.controller.service.desk import Desk


@pytest.fixture
def desk_with(tmp_path):
    return partial(Desk, tmp_path / "history.sqlite")


@pytest.fixture
def desk(desk_with):
    return desk_with()

import shutil
import sys
from pathlib import Path

import pytest

from topologies.lab.kernel import run_on_kernel

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1300)]


def test_floods_limits_restarts_and_transfers_on_the_kernel_datapath():
    if not shutil.which("linux.uml"):
        pytest.skip("needs user-mode-linux, which `make test-long` installs")
    checks = str(Path(__file__).with_name("on_kernel.py"))
    assert run_on_kernel([sys.executable, "-m", "pytest", "-qs", "--tb=line", checks], 1200) == 0

import os
import subprocess
from pathlib import Path

import pytest

from controller.config import CONFIG_VARIABLE
from topologies.lab.manager import APP, SCRIPTS


@pytest.mark.parametrize("program", ["ryu-manager", "osken-manager"])
def test_no_deprecation_notice_comes_before_our_first_line(program, tmp_path):
    config = tmp_path / "bad.toml"
    config.write_text("workers = 0")
    environment = os.environ | {CONFIG_VARIABLE: str(config), "PYTHONWARNINGS": ""}
    command = [Path(SCRIPTS, program), APP]
    said = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert "workers" in said.splitlines()[-1]
    assert "Warning" not in said, "`make setup` should have hidden these"

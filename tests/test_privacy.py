"""Nothing leaves the machine, and no dependency keeps an id for its maker."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from detector.capture.writer import write_packets
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from tests.browser import needs_chromium
from topologies.lab.isolation import isolated, require_program
from topologies.lab.manager import APP, SCRIPTS, START_TIMEOUT_S, wait_for

pytestmark = pytest.mark.lab

CHECKOUT = Path(__file__).parents[1]
FLOODWALL = (sys.executable, "-m", "floodwall")
TRACE = ("strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-A", "-o")
DESTINATION = re.compile(r'sin6?_port=htons\((\d+)\).*?"([\da-f.:]+)"')
DNS = "53"


class NewUser:
    """Runs commands with an empty home and a bare environment, and notes where they send."""

    def __init__(self, folder):
        require_program("strace")
        self.folder, self.home = folder, folder / "home"
        self._environment = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(CHECKOUT),
        }
        (self.home / ".cache").mkdir(parents=True)
        # Only to save compiling the kernels again.
        (self.home / ".cache/floodwall").symlink_to(user_cache_path("floodwall"))

    def start(self, *command, **environment):
        with (self.folder / "output").open("a") as output:
            return subprocess.Popen(
                [*TRACE, self.folder / "trace", *command],
                env=self._environment | environment,
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )

    def run(self, *command, **environment):
        assert self.start(*command, **environment).wait() == 0, self.output

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def destinations(self):
        return set(DESTINATION.findall((self.folder / "trace").read_text()))

    def attempts_to_leave(self):
        """Destinations outside the machine, and name lookups, which a local resolver passes on."""
        own = ("127.0.0.1", "::1")
        return {
            (port, host) for port, host in self.destinations() if host not in own or port == DNS
        }

    def others_files(self):
        files = (path.relative_to(self.home) for path in self.home.rglob("*") if path.is_file())
        return [str(file) for file in files if "floodwall" not in file.parts]


@isolated
def test_the_main_commands_connect_to_nothing_outside_and_leave_no_id(tmp_path):
    user = NewUser(tmp_path)
    write_packets(tmp_path / "flood.pcap", Flood("syn", 2000, 2000).packets(local(1), local(2)))
    user.run(*FLOODWALL, "scan", "--html", "report.html", "flood.pcap")
    user.start(*FLOODWALL, "run")
    wait_for(lambda: "Floodwall is ready" in user.output, "the controller", START_TIMEOUT_S)
    user.run(*FLOODWALL, "status")
    assert ("8642", "127.0.0.1") in user.destinations()
    assert (user.attempts_to_leave(), user.others_files()) == (set(), [])


@pytest.mark.parametrize("package", ["detector", "models"])
@isolated
def test_importing_a_package_is_enough_to_silence_onnx_runtime(package, tmp_path):
    user = NewUser(tmp_path)
    network = CHECKOUT / "detector/shipped/window.onnx"
    script = f"import {package}, onnxruntime; onnxruntime.InferenceSession('{network}')"
    user.run(sys.executable, "-c", script)
    assert (user.attempts_to_leave(), user.others_files()) == (set(), [])


@pytest.mark.long
@isolated
def test_the_bare_manager_and_the_training_libraries_report_nothing(tmp_path):
    user = NewUser(tmp_path)
    user.start(Path(SCRIPTS, "ryu-manager"), APP)
    wait_for(lambda: "Floodwall is ready" in user.output, "the controller", START_TIMEOUT_S)
    script = """
import models.botiot.speed, models.report, keras, nfstream, onnxruntime, sklearn
from models.export import to_onnx
image = keras.Input((4,))
model = keras.Model(image, keras.layers.Dense(1)(image))
onnxruntime.InferenceSession(to_onnx(model, ["classes"]))
"""
    user.run(sys.executable, "-c", script)
    assert user.attempts_to_leave() == set()
    settings = (".keras/keras.json", ".cache/matplotlib/", ".cache/fontconfig/")
    assert [file for file in user.others_files() if not file.startswith(settings)] == []


@needs_chromium
@pytest.mark.long
@isolated
def test_the_browser_asks_no_proxy_and_never_starts_seleniums_manager(tmp_path):
    user, proxy = NewUser(tmp_path), "http://127.0.0.1:3128"
    script = """
import time
from scenarios.bench.browser import Chromium
with Chromium():
    time.sleep(8)
"""
    user.run(
        *(sys.executable, "-c", script),
        https_proxy=proxy,
        SE_MANAGER_PATH=shutil.which("false"),
    )
    assert not {port for port, _ in user.destinations()} & {"3128", DNS}

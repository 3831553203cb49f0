"""The example systemd unit."""

from pathlib import Path

UNIT = Path(__file__).parents[1] / "docs/examples/floodwall.service"


def test_the_service_starts_after_the_network_is_up_and_never_gives_up():
    lines = UNIT.read_text().splitlines()
    assert {"Wants=network-online.target", "After=network-online.target"} <= set(lines)
    assert {"Restart=always", "StartLimitIntervalSec=0"} <= set(lines)
    assert not [line for line in lines if line.startswith("RestartPreventExitStatus")]

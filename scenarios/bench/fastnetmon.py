"""FastNetMon in the lab, tuned to react as early as it can, and able to block in the switch."""

import shutil
import subprocess
import time

from topologies.addresses import LAN
from topologies.lab.isolation import require_isolation, require_program
from topologies.lab.manager import wait_for
from topologies.lab.network import Lab
from topologies.nodes import Host

THRESHOLD = 200
"""Packets a second to one host: twice what the smart home's four sensors send to their server."""
SETTLE_S = 2


def start(lab: Lab, watched: Host) -> None:
    """It sees all that `watched` sends, and its ban drops everything to the victim."""
    require_isolation()
    require_program("fastnetmon")
    folder, (switch, port) = lab.folder, lab.ingress(watched)
    drop = "priority=65000,ip,nw_dst=$1,actions=drop"
    ban = folder / "ban"
    ban.write_text(
        f'#!/bin/sh\n[ "$4" != ban ] || {shutil.which("ovs-ofctl")} add-flow {switch} "{drop}"\n'
        "cat >/dev/null\n"
    )
    (folder / "networks").write_text(f"{LAN[4]}\n")
    settings = {
        "disable_usage_report": "on",
        "enable_api": "off",
        "prometheus": "off",
        "mirror_afpacket": "on",
        "interfaces": f"{switch}-eth{port}",
        "networks_list_path": folder / "networks",
        "monitor_local_ip_addresses": "off",
        "process_incoming_traffic": "on",
        "enable_connection_tracking": "off",
        "average_calculation_time": 1,
        "speed_calculation_delay": 1,
        "check_period": 1,
        "enable_ban": "on",
        "ban_for_pps": "on",
        "threshold_pps": THRESHOLD,
        "ban_details_records_count": 1,
        "notify_script_path": ban,
        "pid_path": folder / "fastnetmon.pid",
        "cli_stats_file_path": folder / "fastnetmon.dat",
        "cli_stats_ipv6_file_path": folder / "fastnetmon6.dat",
    }
    config, log = folder / "fastnetmon.conf", folder / "fastnetmon.log"
    config.write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
    # It writes its reports to /var/log.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/var/log"], check=True)
    ban.chmod(0o755)
    log.touch()
    subprocess.Popen(
        ["fastnetmon", "--configuration_file", config, "--log_file", log],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    wait_for(lambda: "AF_PACKET" in log.read_text(), "FastNetMon to start")
    time.sleep(SETTLE_S)

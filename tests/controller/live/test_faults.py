import os
import signal
import time

import pytest

from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from tests.controller.live.steps import (
    READY,
    api,
    blocked,
    configured,
    pings,
    received,
    syn_flood,
    workers,
)
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab
from topologies.lab.openvswitch import ofctl, run
from topologies.networks import Mesh, Star

pytestmark = pytest.mark.lab


@isolated
def test_a_killed_controller_leaves_the_attack_blocked_and_adopts_its_rules_on_restart():
    with Lab(Mesh(switches=3, hosts=3), Manager()) as lab:
        bot, server, client = lab["h1"], lab["h2"], lab["h3"]
        lab.manager.wait_for_log(READY)
        ofctl("add-flow", "s1", "cookie=0xbeef,priority=5,in_port=77,actions=drop")
        syn_flood(bot, server)
        blocked(lab, bot)
        lab.manager.kill()
        rules, meters = [rule.cookie for rule in lab.rules()], lab.meters().keys()
        before = received(server)
        assert pings(client, server.ip, 50) == 50
        assert received(server) - before < 50 + 200  # of a thousand SYNs

        talk = client.call(lambda: pings(client, server.ip, 100, interval_s=0.05))
        lab.manager.start()
        lab.manager.wait_for_log("Link up", count=6)
        assert "adopted from the switch" in lab.manager.log
        assert talk.result() == 100
        assert [rule.cookie for rule in lab.rules()] == rules
        assert lab.meters().keys() == meters
        assert len(api(lab.manager).get("rules")) == len(rules)
        assert "cookie=0xbeef" in ofctl("dump-flows", "s1")


@isolated
def test_a_dead_worker_and_a_hung_one_are_replaced_and_detection_resumes():
    with Lab(Star("bot1", "bot2", "server1", "server2"), Manager()) as lab:
        lab.manager.wait_for_log(READY)
        for number, fault, fate in ((1, signal.SIGKILL, "died"), (2, signal.SIGSTOP, "hangs")):
            (worker,) = workers(lab.manager)
            os.kill(worker, fault)
            syn_flood(lab[f"bot{number}"], lab[f"server{number}"])
            lab.manager.wait_for_log(f"Worker {worker} {fate}")
            blocked(lab, lab[f"bot{number}"])


@pytest.mark.long
@isolated
def test_a_standby_takes_over_and_hands_back(tmp_path):
    config = "[network]\nport = 6654\nstandby = true"
    standby = configured(tmp_path / "standby.toml", config, port=6654)
    with Lab(Star("bot1", "bot2", "server1", "server2"), Manager(), standby) as lab:
        lab.manager.wait_for_log(READY)
        syn_flood(lab["bot1"], lab["server1"])
        blocked(lab, lab["bot1"])
        standby.wait_for_log("Standing by for switch 1")
        time.sleep(7)  # longer than its patience
        assert "Switch 1 connected" not in standby.log
        lab.manager.kill()
        standby.wait_for_log("adopted from the switch")
        syn_flood(lab["bot2"], lab["server2"])
        blocked(lab, lab["bot2"])
        lab.manager.start()
        standby.wait_for_log("Another controller took over switch 1")
        lab.manager.wait_for_log("adopted from the switch", count=2)
        wait_for(lambda: pings(lab["server1"], lab["server2"].ip, 1), "forwarding")
        assert len(lab.rules()) == 2


@isolated
def test_a_burst_of_full_frames_outlasts_a_stalled_controller():
    with Lab(Star("bot", "server"), Manager()) as lab:
        bot, manager = lab["bot"], lab.manager
        before = api(manager).get("status")["counters"]["packet_ins"]
        manager.process.send_signal(signal.SIGSTOP)
        flood(bot, at(lab["server"]), Flood("udp", 2000, 2000, size=1500, flows=1)).result()
        assert pings(bot, lab["server"].ip) == 5
        copies = sum(meter.packets - meter.dropped for meter in lab.meters().values())
        manager.process.send_signal(signal.SIGCONT)
        assert copies - before > 1000
        wait_for(lambda: api(manager).get("status")["counters"]["packet_ins"] >= copies, "them all")


@pytest.mark.long
@isolated
def test_traffic_goes_round_a_switch_that_dies_with_its_links_up():
    with Lab(Mesh(switches=4, hosts=4), Manager()) as lab:
        run("ovs-vsctl", "del-br", "s1")
        lab.manager.wait_for_log("Link down", count=3)
        survivors = [lab[name] for name in ("h2", "h3", "h4")]
        wait_for(lambda: not lab.ping_all(survivors), "new paths")
        assert "Switch 1 disconnected" in lab.manager.log

"""Floodwall in front of forwarding that is not its own, on real Open vSwitch."""

import itertools
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from floodwall.main import main
from scenarios.traffic import frames
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from tests.controller.live import forwarders
from tests.controller.live.forwarders import HOSTS, OneSwitch, TwoSwitches, rest, their_entries
from tests.controller.live.steps import (
    api,
    blocked,
    configured,
    next_probe,
    pings,
    received,
    syn_flood,
)
from topologies.addresses import FORGED
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab
from topologies.lab.openvswitch import ofctl, run
from topologies.networks import Mesh, Tree

pytestmark = pytest.mark.lab

SYNS = Flood("syn", 2_000, 10_000, sources=FORGED[4])
ADDRESS = "tcp:127.0.0.1:6653"


def apart(lab):
    """The pairs of hosts of which one gets no answer from the other."""
    tries = {
        (a, b): lab[a].start("ping", "-nq", "-c", 1, "-i", 0.2, "-w", 2, lab[b].ip)
        for a, b in itertools.combinations(HOSTS, 2)
    }
    return {pair for pair, ping in tries.items() if ping.wait()}


def switches(manager):
    return [(each["forwarding"], each["warning"]) for each in api(manager).get("switches")]


def guarding(lab, manager, mode):
    def is_ready():
        ports = [port for each in api(manager).get("switches") for port in each["ports"]]
        in_front = [entry for entry in lab.entries() if "reg15" in entry.match]
        modes = switches(manager) == [(mode, "")] * len(lab.switches)
        return modes and len(in_front) == len(lab.switches) and "held" not in str(ports)

    manager.wait_for_log("forwarding: ")
    wait_for(is_ready, f"every switch to be guarded with forwarding {mode}")


def floodwall(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    "kind",
    [
        forwarders.SharedApp,
        *map(long, (forwarders.Vlans, forwarders.Static)),
        *map(long, (forwarders.KeptVlans, forwarders.App, forwarders.Faucet)),
        *map(long, (forwarders.Router, forwarders.SharedRouter)),
    ],
)
def test_a_flood_is_stopped_and_who_can_reach_whom_stays_as_it_was(kind, tmp_path):
    theirs = kind(tmp_path)

    @isolated
    def play():
        with Lab(theirs.topology, warm_up=False) as lab:
            ports = itertools.count(80)

            def stopped():
                guarding(lab, manager, theirs.mode)
                wait_for(lambda: pings(lab["bot"], lab["server"].ip, 1), "forwarding")
                assert apart(lab) == theirs.apart
                before = received(lab["server"])
                flood(lab["bot"], theirs.target(lab), replace(SYNS, port=next(ports))).result()
                leaked = received(lab["server"]) - before
                assert leaked > 10
                assert len(lab.rules()) == len(lab.rules(lab["bot"])) > 0
                return 1 - leaked / SYNS.count

            theirs.start(lab)
            wait_for(lambda: pings(lab["bot"], lab["server"].ip, 1), "their forwarding")
            assert apart(lab) == theirs.apart
            manager = theirs.attach(lab)
            shares = [stopped()]
            theirs.reload(lab)
            time.sleep(2)  # Floodwall counts its entries each second
            shares.append(stopped())
            taken = manager.log.count("forwarding: ")
            manager.kill()
            manager.start()
            manager.wait_for_log("forwarding: ", taken + 1)
            if isinstance(theirs, forwarders.InOneManager):
                theirs.configure(lab)
            shares.append(stopped())
            assert "Traceback" not in manager.log
            assert "master" not in run("ovs-vsctl", "--columns=role", "list", "controller")
            return shares

    print(shares := play())
    assert min(shares) >= 0.975


@pytest.mark.parametrize("links", ["bonded", long("apart"), long("one trunk"), long("to others")])
@isolated
def test_parallel_links_are_all_used_if_they_are_a_bond_and_else_make_no_loop(links):
    with Lab(TwoSwitches(), warm_up=False) as lab:
        for switch in lab.switches:
            ofctl("del-flows", switch)
            if links == "one trunk":
                run("ovs-vsctl", "set", "port", f"{switch}-eth4", "trunks=10")
            if links == "bonded":
                forwarders.bond(switch, *forwarders.LACP)
        if links == "to others":
            ofctl("add-flow", "s2", "actions=normal")
        lab.attach(manager := Manager(), service=True)
        manager.wait_for_log("Link up", count=2)
        time.sleep(3)  # for every VLAN to be tried
        shut = [entry for entry in lab.entries() if entry.priority == 10]
        before = received(lab["right"])
        assert (len(shut), apart(lab)) == (0 if links == "bonded" else 2, set())
        assert received(lab["right"]) - before < 100


@isolated
def test_normal_gives_way_to_entries_that_forward_but_not_to_those_that_drop():
    with Lab(OneSwitch(), Manager()) as lab:
        ofctl("add-flow", "s1", "priority=9,in_port=4,actions=drop")
        lab.manager.wait_for_log("forwarding: normal", count=2)
        run("sh", "-c", "echo in_port=4,actions=drop | ovs-ofctl replace-flows s1 -")
        lab.manager.wait_for_log("forwarding: normal", count=3)
        assert apart(lab) == {(name, "right") for name in HOSTS[:3]}
        for port in (1, 2):
            ofctl("add-flow", "s1", f"priority=9,in_port={port},actions=output:{3 - port}")
        guarding(lab, lab.manager, "existing")
        assert apart(lab) == set(itertools.combinations(HOSTS, 2)) - {("bot", "server")}
        assert ofctl("get-frags", "s1").strip() == "normal"

        # After a power cut the switch is empty, and their entries have yet to come back.
        wait_for((lab.manager.state / "switches.json").exists, "the switch to be remembered")
        lab.manager.kill()
        ofctl("del-flows", "s1")
        lab.manager.start()
        lab.manager.wait_for_log("none of their entries forwards")
        assert not pings(lab["left"], lab["right"].ip, 1)


@isolated
def test_a_switch_that_cannot_be_guarded_is_named_and_left_as_it_is():
    with Lab(OneSwitch()) as lab:
        ofctl("add-flow", "s1", "table=7,actions=load:3->reg15")
        before = ofctl("--no-stats", "dump-flows", "s1")
        lab.attach(manager := Manager(), service=True)
        manager.wait_for_log("Switch 1 is NOT GUARDED: other entries use reg15")
        api(manager)
        assert "NOT GUARDED: other entries use reg15" in floodwall("status").output
        assert (ofctl("--no-stats", "dump-flows", "s1"), lab.meters()) == (before, {})


@isolated
def test_rest_apps_in_the_same_manager_see_flows_and_links():
    apps = ("--observe-links", "ryu.app.ofctl_rest", "ryu.app.rest_topology")
    with Lab(Mesh(switches=3, hosts=3), Manager(arguments=apps)) as lab:
        assert not lab.ping_all()
        wait_for(lambda: len(rest("v1.0/topology/links")) == 6, "three links, each way")
        assert len(rest("v1.0/topology/switches")) == len(rest("stats/switches")) == 3
        rest("stats/flowentry/add", {"dpid": 1, "cookie": 7, "match": {"in_port": 77}})
        wait_for(lambda: 7 in [each["cookie"] for each in rest("stats/flow/1")["1"]], "our flow")
        assert len(rest("stats/flow/1")["1"]) == len(ofctl("dump-flows", "s1").splitlines()) - 1
        assert rest("stats/port/1")["1"]
        syn_flood(lab["h1"], lab["h2"])
        blocked(lab, lab["h1"])
        assert "Traceback" not in lab.manager.log


@pytest.mark.long
@isolated
def test_a_switch_that_we_routed_on_keeps_its_rules_under_normal(tmp_path):
    config = tmp_path / "floodwall.toml"
    with Lab(Mesh(3, 3), configured(config, '[network]\nforwarding = "own"')) as lab:
        api(lab.manager).call("POST", "rules", {"src": lab["h1"].ip, "dst": lab["h2"].ip})
        assert {rule.table for rule in blocked(lab, lab["h1"])} == {0}
        lab.manager.kill()
        config.write_text("")
        lab.manager.start()
        lab.manager.wait_for_log("forwarding: normal", count=3)
        guarding(lab, lab.manager, "normal")
        wait_for(lambda: {entry.table for entry in lab.entries()} == {0, 200, 201, 202}, "the move")
        assert {rule.table for rule in lab.rules()} == {200}
        wait_for(lambda: pings(lab["h3"], lab["h2"].ip) == 5, "forwarding")
        assert not pings(lab["h1"], lab["h2"].ip, 1)


def contents(switch="s1"):
    listed = [ofctl(f"dump-{what}", switch).splitlines()[1:] for what in ("meters", "groups")]
    entries = sorted(ofctl("--no-stats", "dump-flows", switch).splitlines())
    return entries, listed, ofctl("get-frags", switch), run("ovs-vsctl", "get-controller", switch)


@pytest.mark.parametrize("theirs", [True, long(False)])
@isolated
def test_detach_removes_every_trace_and_nothing_else(theirs):
    def fill():
        if theirs:
            ofctl("add-meter", "s1", "meter=40000,pktps,band=type=drop,rate=9000")
            ofctl("add-group", "s1", "group_id=1,type=all,bucket=actions=normal")
            ofctl("add-flow", "s1", "cookie=0xf1d,actions=meter:40000,group:1")
            run("ovs-ofctl", "add-flow", "s1", "in_port=4,actions=strip_vlan,output:3")

    with Lab(OneSwitch()) as lab:
        ofctl("del-flows", "s1")
        fill()
        before = contents()
        lab.attach(manager := Manager())
        fill()
        guarding(lab, manager, "existing" if theirs else "normal")
        api(manager).call("POST", "rules", {"src": lab["bot"].ip, "rate": 5})
        blocked(lab, lab["bot"])
        for wrong in ((), ("tcp:127.0.0.1:1",)):
            refused = floodwall("detach", "s1", *wrong)
            assert (refused.exit_code, ADDRESS in refused.output) == (2, True), refused.output
        assert floodwall("detach", "s1", ADDRESS).output == "Floodwall is gone from s1.\n"
        assert contents() == before
        assert len(their_entries()) == 2 * theirs


def relay(source, target):
    """Send on, from one host, the next of our probes that the other gets."""
    probe = source.call(next_probe, source).result()
    target.call(frames.transmit, target, [(0, probe)]).result()


@isolated
def test_hosts_that_pose_as_a_link_are_tapped_again_once_they_flood():
    with Lab(OneSwitch()) as lab:
        lab.attach(manager := Manager(), service=True)
        relay(lab["left"], lab["bot"])
        manager.wait_for_log("Link up")
        syn_flood(lab["bot"], lab["server"])
        blocked(lab, lab["bot"])
        assert "pass probes, but have hosts behind them" in manager.log


@pytest.mark.long
@isolated
def test_links_and_devices_are_known_in_front_of_others_and_stay_so_under_load():
    with Lab(Tree(depth=2, fanout=2)) as lab:
        lab.attach(manager := Manager(), service=True)
        manager.wait_for_log("Link up", count=2)
        assert not lab.ping_all()
        flood(lab["h1"], at(lab["h3"]), Flood("icmp", 2_000, 12_000, flows=1)).result()
        places = {
            each["mac"]: (f"s{each['dpid']}", each["port"]) for each in api(manager).get("hosts")
        }
        assert places == {host.mac: lab.ingress(host) for host in lab.hosts}
        assert (len(api(manager).get("links")), "Link down" in manager.log) == (2, False)


@pytest.mark.long
@isolated
def test_what_others_do_to_table_0_is_mended_or_reported():
    with Lab(OneSwitch()) as lab:
        before = contents()[:2]
        lab.attach(manager := Manager(), service=True)
        guarding(lab, manager, "existing")
        ofctl("mod-flows", "s1", "actions=normal")
        wait_for(lambda: "goto_table:200" in ofctl("dump-flows", "s1"), "the way to the guard")
        ofctl("add-flow", "s1", "priority=65535,ip,actions=normal")
        manager.wait_for_log("other entries of priority 65535")
        ofctl("add-flow", "s1", "reg15=7,actions=drop")
        manager.wait_for_log("NOT GUARDED: other entries use reg15")
        for theirs in ("ip", "reg15=7"):
            ofctl("del-flows", "s1", theirs + ",cookie=0/-1")
        wait_for(lambda: contents()[:2] == before, "nothing of ours to be left")


@pytest.mark.long
@isolated
def test_a_standby_knows_that_others_forward_on_a_switch_that_it_finds_empty(tmp_path):
    standby = configured(tmp_path / "own.toml", "[network]\nport = 6654\nstandby = true", port=6654)
    with Lab(OneSwitch()) as lab:
        lab.attach(primary := Manager(), standby, service=True)
        wait_for((standby.state / "switches.json").exists, "the standby to take note")
        primary.kill()
        ofctl("del-flows", "s1")
        standby.wait_for_log("forwarding: existing")
        assert not pings(lab["left"], lab["right"].ip, 1)

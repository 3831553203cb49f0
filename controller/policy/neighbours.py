"""Who else depends on an attacker's port, as the engine's recent records show it."""

from collections import Counter
from dataclasses import replace

import numpy as np

from controller.matching import Mask, entered_at, matches, turned
from controller.policy.suspects import addresses
from controller.rules import Ingress, Scope
from detector.engine import Engine
from detector.engine import layout as at
from detector.packets import UDP, Rows, join, to_address

OWN_ADDRESSES = {4: 1, 6: 3}
"""How many addresses one host may use: IPv6 has link-local, global and temporary ones."""
MOST_EXCHANGES = 4096
DHCP_SERVER = {4: 67, 6: 547}


def exchanges(engine: Engine, ingress: Ingress, before: float) -> Rows:
    """Records of two-way flows at a port, each turned so that `src` is the host behind it.

    A forger can make a victim answer, so an answer alone counts only when the flow went on, or
    when the answer is what came through this port.
    """
    records = engine.answered_at(*ingress)
    recent = (records["started"] < before) & (records["started"] > before - at.ACQUAINTED_S)
    answered = (records["stage"] == at.ANSWERED) & (records["kind"] != at.TCP_SYN)
    two_way = recent & (answered | (records["stage"] >= at.ESTABLISHED))
    went_on = (records["sent"] > 1) | (records["flow_sent"] > 0) | (records["history"] > 0)
    asked = _one_each(records, two_way & went_on & entered_at(ingress, records))
    replied = _one_each(records, two_way & _replied_at(ingress, records))
    return join([asked, turned(replied, *ingress)])


def _replied_at(ingress: Ingress, records: Rows) -> Mask:
    return (records["reply_port"] == ingress.port) & (records["reply_dpid"] == ingress.dpid)


def _one_each(records: Rows, mask: Mask) -> Rows:
    """A record of each flow, so that one long transfer does not crowd out the other peers."""
    chosen = np.flatnonzero(mask)
    chosen = chosen[np.unique(records["flow"][chosen], return_index=True)[1]]
    return records.take(chosen[np.argsort(records["started"][chosen])[-MOST_EXCHANGES:]])


def has_many_hosts(known: Rows) -> bool:
    versions = Counter(to_address(*ends).version for ends in addresses(known, "src"))
    return any(count > OWN_ADDRESSES[version] for version, count in versions.items())


def peers(known: Rows, rule: Scope, suspects: Rows, most: int) -> list[Scope]:
    """The exchanges to let through ahead of a rule, those with most flows first."""
    # Unless the rule names a source, a peer's next flow is as welcome as its last.
    reach = replace(rule, src_mac=None, tcp_flags=None, icmp_type=None)
    if rule.src is None:
        reach = replace(reach, sport=None, dport=None)
    elif rule.tcp_flags is not None:
        return []  # it cannot match the packets of an open connection
    known = known.compress(matches(reach, known) & ~np.isin(known["flow"], suspects["flow"]))
    if rule.src is None:
        blamed = addresses(suspects, "src")
        hosts = [ends for ends, _ in addresses(known, "src").most_common() if blamed[ends] < 3]
        covers_dhcp = (rule.protocol, rule.sport, rule.dport) == (UDP, None, None)
        dhcp = (
            [replace(rule, dport=DHCP_SERVER[rule.dst.version])] if covers_dhcp and rule.dst else []
        )
        return dhcp + [replace(rule, src=to_address(*ends)) for ends in hosts[:most]]
    flows = Counter(known[["dst_hi", "dst_lo", "sport", "dport"]].tolist())
    scopes = [
        replace(rule, dst=to_address(hi, lo), sport=sport or None, dport=dport or None)
        for (hi, lo, sport, dport), _ in flows.most_common(most)
    ]
    return [scope for scope in scopes if scope != rule]

"""Who is to forward a switch's traffic, going by what the switch holds."""

from dataclasses import dataclass
from enum import StrEnum, auto

from controller.network.openflow import nicira
from controller.network.openflow.messages import FlowStats
from controller.network.switch.pipeline import FRONT, FRONT_TABLES, PLAIN_TABLES, Forwarding

LLDP_MATCH = bytes.fromhex("80000a0288cc")


class Unguardable(Exception):
    """The switch cannot be guarded without harm. The text says why, and what to do."""


class Past(StrEnum):
    """Who is known to have forwarded on a switch until now."""

    NOBODY = auto()
    WE = auto()
    OUR_ROUTES = auto()  # which entries of others in table 0 may lead on to
    OTHERS = auto()


@dataclass(slots=True)
class Others:
    """What the entries that are not ours amount to."""

    in_first_table: int = 0
    present: bool = False  # any but those that discover links
    forward: bool = False  # in table 0, they do more than drop some packets
    among_routes: bool = False  # they are in the further tables that `own` uses
    clash: str = ""  # why they leave no room in front of them
    rival: bool = False  # one of them may be matched ahead of our first

    def add(self, stats: FlowStats) -> None:
        self.in_first_table += not stats.table
        if stats.table in FRONT_TABLES:
            self.clash = f"other entries use table {stats.table}, which Floodwall needs"
        elif any(header in stats.rest for header in nicira.MARK_HEADERS):
            self.clash = f"other entries use {nicira.MARK}, which Floodwall needs"
        if LLDP_MATCH not in stats.match_bytes:
            self.present = True
            self.forward |= stats.is_table_miss or bool(stats.instructions and not stats.table)
            self.among_routes |= stats.table in PLAIN_TABLES[1:]
            self.rival |= (stats.table, stats.priority) == (0, FRONT)


def choose(wanted: str, extended: bool, others: Others, past: Past) -> Forwarding:
    """The forwarding for a switch, which is `extended` if it has Open vSwitch's extensions."""
    is_ours = past in (Past.WE, Past.OUR_ROUTES)
    relied_on = others.forward or others.among_routes
    if wanted != "auto":
        forwarding = Forwarding(wanted)
    elif (is_ours and not extended) or (past is Past.OUR_ROUTES and relied_on):
        forwarding = Forwarding.OWN
    elif others.forward if is_ours else others.present or past is Past.OTHERS:
        forwarding = Forwarding.EXISTING
    else:
        forwarding = Forwarding.NORMAL if extended else Forwarding.OWN
    if forwarding is Forwarding.EXISTING and not extended:
        raise Unguardable(
            "only Open vSwitch can be guarded in front of other entries. "
            'Set `forwarding = "own"` under [network] for Floodwall to take it over'
        )
    if extended and forwarding is not Forwarding.OWN and others.clash:
        raise Unguardable(others.clash)
    return forwarding

import pytest

from controller.network.openflow import messages
from controller.network.openflow.messages import COPY_BYTES, PROTOCOL, Entry, match, ofp, parser

ANY = {"out_port": ofp.OFPP_ANY, "out_group": ofp.OFPG_ANY}
ROUTE = {"eth_dst": "02:00:00:00:00:01", "vlan_vid": 0}
RULE = {"in_port": 3, "eth_type": 0x86DD, "ipv6_dst": "fd00::1", "ip_proto": 6, "tcp_dst": 80}


def by_the_framework(fields, **options):
    message = parser.OFPFlowMod(
        PROTOCOL, 2**63, table_id=1, priority=20, match=parser.OFPMatch(**fields), **ANY, **options
    )
    message.serialize()
    return bytes(message.buf)


@pytest.mark.parametrize("fields", [ROUTE, RULE])
def test_flow_mods_are_byte_for_byte_the_frameworks(fields):
    entry = Entry(1, 20, match(**fields), 2**63, meter=7, outputs=(4, 5), goto=2)
    actions = [parser.OFPActionOutput(port, COPY_BYTES) for port in (4, 5)]
    instructions = [
        parser.OFPInstructionMeter(7),
        parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions),
        parser.OFPInstructionGotoTable(2),
    ]
    added = by_the_framework(fields, hard_timeout=30, instructions=instructions)
    deleted = by_the_framework(fields, command=ofp.OFPFC_DELETE_STRICT, cookie_mask=2**64 - 1)
    assert (messages.add(entry, 30), messages.delete(entry)) == (added, deleted)

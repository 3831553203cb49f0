import pytest

from controller.network.bonds import Bonds
from controller.network.openflow.messages import ofp
from controller.rules import Ingress

GROUP = frozenset((Ingress(1, port), Ingress(2, port)) for port in (3, 4))


def exchange(bonds, ports_of):
    """Carry the probes to the far switch. `ports_of` a VLAN are those that `NORMAL` floods to."""
    while sent := list(bonds.take_messages()):
        for _, message in sent:
            port, frame = int.from_bytes(message[28:32]), message[40:]
            vlan = int.from_bytes(frame[14:16]) * (frame[12:14] == b"\x81\0")
            for out in ports_of(vlan) if port == ofp.OFPP_NORMAL else [port]:
                bonds.hear(int.from_bytes(frame[6:12]) | vlan, Ingress(2, out))
    return bonds.is_bond(GROUP)


@pytest.mark.parametrize(
    ("ports", "is_bond"),
    [
        ({0: [4]}, True),
        ({0: [3, 4]}, False),
        ({0: [3], 10: [3, 4]}, False),
        ({10: [3], 20: [4]}, True),
        ({7: [3], 9: [3, 4]}, False),
    ],
)
def test_links_are_one_bond_unless_a_flood_in_some_vlan_takes_two(ports, is_bond):
    bonds = Bonds()
    bonds.follow({GROUP})
    assert exchange(bonds, lambda vlan: ports.get(vlan, [])) is is_bond


def test_a_bond_that_is_still_negotiating_is_asked_again():
    bonds = Bonds()
    bonds.follow({GROUP})
    assert exchange(bonds, lambda _: []) is None
    for _ in range(2):
        bonds.tick()
    assert exchange(bonds, lambda _: [3])

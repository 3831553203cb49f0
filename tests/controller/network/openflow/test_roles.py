import struct

from controller.network.openflow.channel import Channel
from controller.network.openflow.messages import ALL_BITS, chain, ofp
from controller.network.openflow.roles import PATIENCE, ROLE, STALE, Role
from tests.controller.network.mock_switch import message


class Election:
    """A switch's side of section 6.3.4 of the specification."""

    def __init__(self):
        self.generation, self.roles, self.channels = None, {}, {}

    def join(self, standby):
        channel = Channel()
        role = Role(channel, standby)
        self.channels[role], self.roles[role] = channel, ofp.OFPCR_ROLE_EQUAL
        self._answer(role)
        return role

    def run(self, ticks, *alive):
        for _ in range(ticks):
            for role in alive:
                role.tick()
                self._answer(role)
        return [role.commands for role in alive]

    def _answer(self, role):
        channel = self.channels[role]
        while requests := list(chain(channel.drain(), length_at=2)):
            for request in requests:
                channel.receive(message(*self._decide(role, request), int.from_bytes(request[4:8])))

    def _decide(self, role, request):
        wanted, generation = ROLE.unpack(request[8:])
        if wanted != ofp.OFPCR_ROLE_NOCHANGE:
            if self.generation is not None and (generation - self.generation) & 1 << 63:
                return ofp.OFPT_ERROR, struct.pack("!HH", *STALE)
            self.generation, self.roles[role] = generation, wanted
        known = ALL_BITS if self.generation is None else self.generation
        return ofp.OFPT_ROLE_REPLY, ROLE.pack(self.roles[role], known)


def test_a_standby_waits_for_silence_and_yields_when_the_primary_returns():
    switch = Election()
    standby, primary = switch.join(standby=True), switch.join(standby=False)
    assert switch.run(30, primary, standby) == [True, False]
    assert switch.roles == {primary: ofp.OFPCR_ROLE_MASTER, standby: ofp.OFPCR_ROLE_SLAVE}
    assert switch.run(PATIENCE, standby) == [True]
    assert switch.run(30, switch.join(standby=False), standby) == [True, False]


def test_of_two_primaries_the_older_stands_by_and_returns_when_needed():
    switch = Election()
    older, newer = switch.join(standby=False), switch.join(standby=False)
    assert switch.run(30, older, newer) == [False, True]
    assert switch.run(PATIENCE + 1, older) == [True]

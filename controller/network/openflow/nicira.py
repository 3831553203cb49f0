"""The Open vSwitch extensions that let us stand in front of someone else's tables."""

import struct

VENDOR = 0x2320
MARK = "reg15"
"""The register that says a packet has been through our guard."""
MARK_HEADERS = tuple(
    map(bytes.fromhex, ("00011e04", "00011f08", "80010e08", "80010f10", "0001e410", "0001e520"))
)
"""How an entry names that register, or a wider one that overlaps it, without and with a mask."""
MATCH_FRAGMENTS = 3
SET_CONTROLLER_ID, CONTROLLER, CLONE = 20, 20, 42
EXPERIMENTER_ACTION, EXPERIMENTER_MESSAGE, BY_ACTION = 0xFFFF, 4, 1
ACTION = struct.Struct("!HHIHHHBx")
"""The first 16 bytes of a clone, or the whole of a controller action."""


def clone(actions: bytes) -> bytes:
    """An action that runs these on a copy of the packet."""
    size = ACTION.size + len(actions)
    return ACTION.pack(EXPERIMENTER_ACTION, size, VENDOR, CLONE, 0, 0, 0) + actions


def to_controller(controller_id: int, copy_bytes: int) -> bytes:
    """An action that sends a packet-in only to the connections that have this id."""
    start = EXPERIMENTER_ACTION, ACTION.size, VENDOR, CONTROLLER
    return ACTION.pack(*start, copy_bytes, controller_id, BY_ACTION)


def set_controller_id(controller_id: int) -> bytes:
    """The message that gives its connection an id."""
    start = 4, EXPERIMENTER_MESSAGE, 24, VENDOR, SET_CONTROLLER_ID
    return struct.pack("!BBH4xII6xH", *start, controller_id)

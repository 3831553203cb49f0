"""An entry's cookie says that it is ours and what it is for, so a restart can read it back.

12 bits of signature, 4 of kind, 8 for a rule's label, and 40 for a rule's id or a host's address.
"""

from enum import IntEnum

SIGNATURE = 0xF1D
LABELS = ("", "dos", "ddos", "scan", "theft", "mutated", "unknown", "manual")
KIND_MASK = 0xFFFF << 48


class Kind(IntEnum):
    FIXED = 0
    EDGE = 1
    LINK = 2
    ROUTE = 3
    SPARE = 4
    RULE = 5


def cookie(kind: Kind, value: int = 0, label: str = "") -> int:
    index = LABELS.index(label) if label in LABELS else 0
    return SIGNATURE << 52 | kind << 48 | index << 40 | value


def is_ours(bits: int) -> bool:
    return bits >> 52 == SIGNATURE


def kind_of(bits: int) -> int:
    return bits >> 48 & 0xF


def value_of(bits: int) -> int:
    return bits & (1 << 40) - 1


def label_of(bits: int) -> str:
    index = bits >> 40 & 0xFF
    return LABELS[index] if index < len(LABELS) else ""

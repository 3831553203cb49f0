"""An entry's cookie says that it is ours and what it is for, so a restart can read it back.

12 bits of signature, 4 of kind, 1 for a rule that diverts, 7 for a rule's label, and 40 for a
rule's id or a host's address. A packet-in carries the cookie of the entry that sent it.
"""

from enum import IntEnum
from typing import Any

SIGNATURE = 0xF1D
LABELS = ("", "dos", "ddos", "scan", "theft", "mutated", "unknown", "manual", "heavy")
DIVERTS = 1 << 47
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


def diverts(bits: Any) -> Any:
    """Whether a cookie, or each of an array, is that of a rule that diverts."""
    return bits >> 47 == (cookie(Kind.RULE) | DIVERTS) >> 47


def kind_of(bits: int) -> int:
    return bits >> 48 & 0xF


def value_of(bits: int) -> int:
    return bits & (1 << 40) - 1


def label_of(bits: int) -> str:
    index = bits >> 40 & 0x7F
    return LABELS[index] if index < len(LABELS) else ""

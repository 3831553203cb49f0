"""labels.csv: what each capture holds, and which of its packets are the attack."""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from controller.matching import within
from controller.rules import PROTOCOLS, Network
from detector.errors import InputError
from detector.packets import IPV4, IPV6, Address, Mask, Packets
from models.csv_layout import near_misses, read_rows

Networks: TypeAlias = tuple[Network, ...]

LABELS = ("benign", "dos", "ddos", "scan", "theft", "heavy")
"""A `heavy` capture is honest, like a `benign` one, but may raise a `heavy` incident."""
SPLITS = ("train", "test")
DECIDING = ("split", "device_mac", "device_ip", "attackers", "bystanders", "victims", "protocol")
"""Optional columns whose absence changes what a capture or a packet is taken for."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Labelled:
    """One capture. An attack that names no attackers, or no victims, may have any."""

    path: Path
    label: str
    file: str = ""  # the path as the CSV gives it
    split: str = "train"
    lab: str = ""
    kind: str = ""
    device_mac: int | None = None
    device_ip: Address | None = None
    attackers: Networks = ()
    bystanders: Networks = ()
    victims: Networks = ()
    protocol: int | None = None
    packets: int | None = None
    attack_packets: int | None = None

    def attack_mask(self, packets: Packets) -> Mask:
        return self._between(packets, attacker="src", victim="dst")

    def reply_mask(self, packets: Packets) -> Mask:
        """Where attackers and victims overlap, a packet can be in both masks."""
        return self._between(packets, attacker="dst", victim="src")

    def _between(self, packets: Packets, attacker: str, victim: str) -> Mask:
        if self.label in ("benign", "heavy"):
            return np.zeros(len(packets), np.bool_)
        mask = _within(packets, attacker, self.attackers or EVERYWHERE)
        mask &= ~_within(packets, attacker, self.bystanders)
        mask &= _within(packets, victim, self.victims or EVERYWHERE)
        if self.protocol is not None:
            mask &= packets["protocol"] == self.protocol
        return mask


def read_labels(path: Path) -> list[Labelled]:
    """The rows of a labels file, or of the labels.csv in a folder."""
    path = path / "labels.csv" if path.is_dir() else path
    table = dict(read_rows(path, required=("file", "label"), known=_PARSERS))
    _check_other_columns(path, list(table.values()))
    rows = []
    for line, cells in table.items():
        fields = {}
        for column, parse in _PARSERS.items():
            if cell := cells.get(column):
                try:
                    fields[column] = parse(cell)
                except ValueError as error:
                    raise InputError(f"{path}, line {line}, {column}: {error}") from error
            elif column in ("file", "label"):
                raise InputError(f"{path}, line {line}: the {column} is missing")
        rows.append(Labelled(path.parent / fields["file"], **fields))
    if not rows:
        raise InputError(f"{path} lists no captures")
    return rows


def _check_other_columns(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    """Refuse or warn of a column that seems to be one of ours under another name.

    Users may keep columns of their own, so only one that also holds our kind of value is refused.
    """
    given = {name for cells in rows for name in cells}
    others = {name for cells in rows for name, cell in cells.items() if cell} - _PARSERS.keys()
    absent = [column for column in _PARSERS if column not in given]
    unnamed = [column for column in ("attackers", "victims") if column in absent]
    for other in sorted(others):
        for column in (column for column in absent if column in DECIDING):
            alike = near_misses(column, [other]) or column.removesuffix("s") in other
            if alike and any(_is_valid(column, cells.get(other, "")) for cells in rows):
                raise InputError(
                    f"{path}: unknown column {other!r}; did you mean {column}? "
                    f"If it is your own, add an empty column named {column}"
                )
        if (near := near_misses(other, _PARSERS)) and near[0] in absent:
            log.warning("%s: the column %r is not read; did you mean %s?", path, other, near[0])
        elif unnamed and any(_is_valid("attackers", cells.get(other, "")) for cells in rows):
            log.warning(
                "%s: the column %r holds addresses and is not read, so any address counts among "
                "the %s. Rename it, or add an empty column for each of those",
                path,
                other,
                " and ".join(unnamed),
            )


def _is_valid(column: str, cell: str) -> bool:
    try:
        return bool(_PARSERS[column](cell))
    except ValueError:
        return False


def _within(packets: Packets, side: str, networks: Networks) -> Mask:
    mask = np.zeros(len(packets), np.bool_)
    for network in networks:
        same_version = packets["ethertype"] == (IPV4 if network.version == 4 else IPV6)
        mask |= same_version & within(network, packets, side)
    return mask


def _one_of(choices: Collection[str], cell: str) -> str:
    if cell.lower() not in choices:
        raise ValueError(f"{cell!r} is not one of {', '.join(choices)}")
    return cell.lower()


def _networks(cell: str) -> Networks:
    return tuple(ip_network(word, strict=False) for word in re.findall(r"[^\s,;]+", cell))


def _mac(cell: str) -> int:
    digits = re.sub(r"[:.-]", "", cell)
    if not re.fullmatch(r"[0-9a-fA-F]{12}", digits):
        raise ValueError(f"{cell!r} is not a MAC address")
    return int(digits, 16)


def _count(cell: str) -> int:
    """A whole number, as a spreadsheet may write it: 12,345 or 12.345 or 12345.0 or 1.2345E+04."""
    if re.fullmatch(r"\d+([.,]\d+)?[eE]\+?\d\d?", cell):
        number = Decimal(cell.replace(",", "."))
        if number == int(number):
            return int(number)
    whole = re.fullmatch(r"(\d+|\d{1,3}(?:[\s,.']\d{3})+)(?:[.,]00?)?", cell)
    if not whole:
        raise ValueError(f"{cell!r} is not a whole number")
    return int(re.sub(r"\D", "", whole[1]))


EVERYWHERE = _networks("0.0.0.0/0 ::/0")
_PARSERS: dict[str, Callable[[str], Any]] = {
    "file": lambda cell: cell.replace("\\", "/"),
    "label": partial(_one_of, LABELS),
    "split": partial(_one_of, SPLITS),
    "lab": str,
    "kind": str,
    "device_mac": _mac,
    "device_ip": ip_address,
    "attackers": _networks,
    "bystanders": _networks,
    "victims": _networks,
    "protocol": lambda cell: PROTOCOLS[_one_of(PROTOCOLS, cell)],
    "packets": _count,
    "attack_packets": _count,
}

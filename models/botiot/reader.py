"""Read Bot-IoT's CSV files a chunk at a time, in any of the layouts that they circulate in."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from detector.errors import InputError
from models.csv_layout import MAX_LINE, SEPARATORS, Layout, column_name, find_layout, open_text

CHUNK_ROWS = 100_000
CATEGORIES = ("DDoS", "DoS", "Reconnaissance", "Normal", "Theft")
NO_PORT = -1
# The 74 files of the full set have no header.
OFFICIAL_COLUMNS = (
    "pkseqid", "stime", "flgs", "proto", "saddr", "sport", "daddr", "dport", "pkts", "bytes",
    "state", "ltime", "seq", "dur", "mean", "stddev", "smac", "dmac", "sum", "min", "max", "soui",
    "doui", "sco", "dco", "spkts", "dpkts", "sbytes", "dbytes", "rate", "srate", "drate", "attack",
    "category", "subcategory",
)  # fmt: skip
COUNTS = ("pkts", "bytes", "spkts", "dpkts", "sbytes", "dbytes", "seq")
PORTS = ("sport", "dport")
TIMES = ("stime", "ltime")
LAST_TIME_S = 1 << 32  # the year 2106; in milliseconds, any date after February 1970 is more
ROUNDED_TIME = re.compile(r"\b\d[.,]\d{1,6}E\+0?9\b", re.IGNORECASE)
# The data set's seven, and then others that Argus reports on an ordinary network.
PROTOCOLS = (
    "tcp", "udp", "icmp", "ipv6-icmp", "arp", "rarp", "igmp",
    "ah", "eigrp", "esp", "gre", "ip", "ipv6", "ipv6-frag", "ipv6-opts", "ipv6-route", "ipx/spx",
    "l2tp", "llc", "lldp", "man", "ospf", "pim", "rsvp", "rtcp", "rtp", "sctp", "udt", "unas",
    "vrrp",
)  # fmt: skip
EXPECTED = {
    "category": f"one of {', '.join(CATEGORIES)}",
    "proto": f"a protocol as Argus names it: {', '.join(PROTOCOLS[:7])}, …",
    "state": "a state as Argus names it, such as CON or RST",
}
# Each text column with the spelling that the data set uses for it.
SPELLINGS: dict[str, Callable[[str], str | None]] = {
    "category": lambda text: {name.lower(): name for name in CATEGORIES}.get(text.lower()),
    "subcategory": str.lower,
    "state": lambda text: text.upper() if re.fullmatch(r"\w+", text, re.ASCII) else None,
    "proto": lambda text: text.lower() if text.lower() in PROTOCOLS else None,
    "saddr": str.lower,
    "daddr": str.lower,
}


def read_records(paths: Sequence[Path], columns: Sequence[str]) -> Iterator[pd.DataFrame]:
    """The named columns of every record, in file order. Checks every header before any record.

    Ports are integers, NO_PORT where there is none. `category` is one of CATEGORIES, `state` is
    in upper case and other text in lower case. Every other column is a float, zero or more.
    """
    layouts = [_layout(path, columns) for path in paths]
    for path, layout in zip(paths, layouts, strict=True):
        try:
            yield from _read(path, layout, columns)
        except pd.errors.ParserError as error:
            raise InputError(f"{path}: {error}".strip()) from error


def _layout(path: Path, columns: Sequence[str]) -> Layout:
    with open_text(path) as file:
        first = file.read(MAX_LINE).lstrip().partition("\n")[0]
    if not first:
        raise InputError(f"{path} is empty")
    for separator in SEPARATORS:
        cells = first.split(separator)
        if len(cells) == len(OFFICIAL_COLUMNS) and cells[0].strip('" ').isdigit():
            return Layout(separator, 0, OFFICIAL_COLUMNS)
    layout = find_layout(path, columns, OFFICIAL_COLUMNS)
    if twice := [name for name in columns if layout.columns.count(name) > 1]:
        raise InputError(f"{path}: the column {twice[0]} appears twice")
    return layout


def _read(path: Path, layout: Layout, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
    names = [name if name in columns else str(place) for place, name in enumerate(layout.columns)]
    with open_text(path) as file:
        chunks = pd.read_csv(
            file,
            sep=layout.separator,
            skiprows=layout.header_line,
            names=names,
            usecols=list(columns),
            index_col=False,
            dtype=dict.fromkeys([*SPELLINGS, *PORTS], str),
            keep_default_na=False,
            na_values="",
            skipinitialspace=True,
            skip_blank_lines=False,  # so that a row's index gives its line
            low_memory=False,
            chunksize=CHUNK_ROWS,
        )
        for chunk in chunks:
            cells = _without_filler(chunk)
            cells.index += layout.header_line + 1
            if len(cells):
                yield pd.DataFrame({name: _parse(cells[name], path, layout) for name in columns})


def _without_filler(cells: pd.DataFrame) -> pd.DataFrame:
    """Drops blank rows, and the headers that joining files leaves in the middle."""
    cells = cells.dropna(how="all")
    if any(pd.api.types.is_numeric_dtype(kind) for kind in cells.dtypes):
        return cells
    first = cells.columns[0]
    return cells[_each(cells[first], column_name) != first]


def _parse(cells: pd.Series, path: Path, layout: Layout) -> pd.Series:
    name = cells.name
    if name in PORTS:
        values, expected = _each(cells.fillna(str(NO_PORT)), _port), "a port"
    elif name in SPELLINGS:
        values = _each(cells, SPELLINGS[name])
        expected = EXPECTED.get(name, "text")
    else:
        values = _numbers(cells, decimal_comma=layout.separator != ",")
        expected = "a number, zero or more"
        if name in COUNTS:
            values, expected = values.where(values % 1 == 0), "a whole number, zero or more"
        elif name in TIMES:
            _check_not_rounded(values, path)
            values = values.where(values < LAST_TIME_S)
            expected = "seconds since 1970, not milliseconds or a date"
    if values.hasnans:
        line = values.isna().idxmax()
        found = "empty" if pd.isna(cells[line]) else repr(str(cells[line]))
        raise InputError(f"{path}, line {line}: {name} is {found}, and must be {expected}")
    return values


def _check_not_rounded(times: pd.Series, path: Path) -> None:
    """Refuse times that a spreadsheet saved as it shows them, such as 1.53E+09."""
    if (times % 1000 == 0).all():
        with open_text(path) as file:
            if found := ROUNDED_TIME.search(file.read(MAX_LINE)):
                raise InputError(
                    f"{path}: {times.name} is rounded ({found[0]}), so the records' order is lost; "
                    "save the times with all their digits"
                )


def _each(cells: pd.Series, convert: Callable[[str], object]) -> pd.Series:
    """Converts each distinct text once."""
    return cells.map({text: convert(text.strip()) for text in cells.dropna().unique()})


def _numbers(cells: pd.Series, decimal_comma: bool) -> pd.Series:
    if decimal_comma and pd.api.types.is_string_dtype(cells):
        cells = cells.str.replace(",", ".")
    values = pd.to_numeric(cells, errors="coerce").astype(np.float64)
    return values.where(values.between(0, float(np.finfo(np.float32).max)))


def _port(text: str) -> int | None:
    """Argus writes ICMP's type and code in hexadecimal; copies made with pandas say `80.0`."""
    try:
        port = int(text, 16) if text.lower().startswith("0x") else float(text.replace(",", "."))
    except ValueError:
        return None
    return int(port) if NO_PORT <= port <= 0xFFFF and port % 1 == 0 else None

"""Lay a table out for a terminal of any width, without breaking a name or a number."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

GAP = "  "
Column = Sequence[str]
"""A heading, and then the cells."""


def table_lines(header: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """The table's lines. Its first column names the rows.

    To fit, headings wrap first. Then each name takes a line of its own, and last the columns are
    spread over several tables.
    """
    names, *columns = zip(header, *rows, strict=True)
    whole = [max(map(len, column)) for column in (names, *columns)]
    if _span(whole) <= width:
        return _lines([names, *columns], whole)
    least = [_least_width(column) for column in (names, *columns)]
    if _span(least) <= width:
        return _lines([names, *columns], least)

    lines: list[str] = []
    for part in _parts(columns, width - len(GAP)):
        widths = [_least_width(column) for column in part]
        headings = _lines([column[:1] for column in part], widths)
        lines += [""] * bool(lines) + [names[0], *(GAP + line for line in headings)]
        for index, name in enumerate(names[1:], 1):
            cells = map(str.rjust, (column[index] for column in part), widths)
            lines += [name, (GAP + GAP.join(cells)).rstrip()]
    return lines


def _least_width(column: Column) -> int:
    return max(1, *map(len, [*column[0].split(), *column[1:]]))


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def _parts(columns: Sequence[Column], width: int) -> list[list[Column]]:
    parts: list[list[Column]] = []
    for column in columns:
        if parts and _span([_least_width(each) for each in (*parts[-1], column)]) <= width:
            parts[-1].append(column)
        else:
            parts.append([column])
    return parts


def _lines(columns: Sequence[Column], widths: Sequence[int]) -> list[str]:
    headings = [
        textwrap.wrap(column[0], width, break_on_hyphens=False)
        for column, width in zip(columns, widths, strict=True)
    ]
    rows = [
        *zip_longest(*headings, fillvalue=""),
        ["-" * width for width in widths],
        *zip(*(column[1:] for column in columns), strict=True),
    ]
    return [
        GAP.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]

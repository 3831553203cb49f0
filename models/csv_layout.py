"""Find the table in a CSV file as people save it: any separator, a title above, any letter case."""

import csv
import difflib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from detector.errors import InputError

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_LINE = 1 << 16
END = "\ud800"
"""Follows a file's last line. No decoded text holds it."""


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    header_line: int  # counted from 1, so also the number of lines before the data
    columns: tuple[str, ...]  # as `column_name` spells them


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def find_layout(path: Path, required: Collection[str], known: Collection[str]) -> Layout:
    """The first line that names every required column. Raises InputError if there is none.

    A column that is `known` is never taken for a misspelling of another.
    """
    wanted = [column_name(name) for name in required]
    missing = wanted
    names: set[str] = set()
    with open_text(path) as file:
        for number in range(1, MAX_TITLE_LINES + 1):
            line = file.readline(MAX_LINE)
            if "\0" in line:
                raise InputError(f"{path} is not UTF-8 text: save it as CSV in UTF-8")
            for separator in SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                columns = tuple(map(column_name, cells))
                lacks = [name for name in wanted if name not in columns]
                if not lacks:
                    return Layout(separator, number, columns)
                missing = min(missing, lacks, key=len)
                if number == 1 or len(lacks) < len(wanted):
                    names.update(name for name in columns if name not in (*wanted, *known))
    near = [(found, name) for name in missing for found in near_misses(name, names)]
    hint = f"; is {near[0][0]!r} meant to be {near[0][1]}?" if near else ""
    raise InputError(f"{path}: the header row has no column named {', '.join(missing)}{hint}")


def near_misses(name: str, columns: Collection[str]) -> list[str]:
    """The columns that may be `name` misspelt, the likeliest first."""
    return difflib.get_close_matches(name, sorted(columns), cutoff=0.75)


def read_rows(
    path: Path, required: Collection[str], known: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and trimmed cells by column. Skips blank rows and repeated headers."""
    layout = find_layout(path, required, known)
    named = [name for name in layout.columns if name]
    if twice := {name for name in named if named.count(name) > 1}:
        raise InputError(f"{path}: the column {min(twice)} appears twice")
    with open_text(path) as file:
        lines = chain(islice(file, layout.header_line, None), [END])
        reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
        line = layout.header_line
        try:
            for row in reader:
                if row == [END]:
                    return
                if row and row[-1].endswith(END):
                    raise InputError(f"{path}, line {line + 1}: a quote is never closed")
                line, cells = layout.header_line + reader.line_num, [cell.strip() for cell in row]
                if any("\0" in cell for cell in cells):
                    raise InputError(f"{path}, line {line}: a cell has a NUL character")
                if any(cells[len(layout.columns) :]):
                    raise InputError(f"{path}, line {line}: more cells than the header has columns")
                if any(cells) and tuple(map(column_name, cells)) != layout.columns:
                    yield line, dict(zip(layout.columns, cells, strict=False))
        except csv.Error as error:
            line = layout.header_line + reader.line_num
            raise InputError(f"{path}, line {line}: {error}") from error

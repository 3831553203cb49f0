"""A folder of results: each table as CSV and Markdown, each figure as PDF and PNG."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table
from rich.text import Text

from controller.scanning.flow_table import inert


class Report:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def table(self, name: str, title: str, table: pd.DataFrame, show: bool = True) -> None:
        """Write NAME.csv and NAME.md, without the index, and print the table."""
        table.map(inert).to_csv(self.folder / f"{name}.csv", index=False)
        header = [str(column) for column in table.columns]
        rows = [[_cell(value) for value in row] for row in table.itertuples(index=False)]
        lines = [
            f"| {' | '.join(cell.replace('|', '&#124;').replace('<', '&lt;') for cell in row)} |\n"
            for row in [header, ["---"] * len(header), *rows]
        ]
        (self.folder / f"{name}.md").write_text(f"{title}\n\n{''.join(lines)}", encoding="utf-8")
        if show:
            shown = Table(title=Text(title))
            for column in header:
                shown.add_column(Text(column), overflow="fold")
            for row in rows:
                shown.add_row(*map(Text, row))
            Console().print(shown)

    def figure(self, name: str, figure: Figure) -> None:
        """Write NAME.pdf and NAME.png."""
        for suffix in ("pdf", "png"):
            figure.savefig(self.folder / f"{name}.{suffix}", bbox_inches="tight", dpi=110)


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)

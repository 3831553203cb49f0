"""A folder of results: each table as CSV and Markdown, each figure as PDF and PNG."""

import io
import shutil
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from controller.scanning.flow_table import inert
from detector.files import whole_file, write_text
from models.terminal_table import table_lines


class Report:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def table(self, name: str, title: str, table: pd.DataFrame, show: bool = True) -> None:
        """Write NAME.csv and NAME.md, without the index, and print the table."""
        write_text(self.folder / f"{name}.csv", table.map(inert).to_csv(index=False))
        header = [str(column) for column in table.columns]
        rows = [[_cell(value) for value in row] for row in table.itertuples(index=False)]
        lines = [
            f"| {' | '.join(cell.replace('|', '&#124;').replace('<', '&lt;') for cell in row)} |\n"
            for row in [header, ["---"] * len(header), *rows]
        ]
        write_text(self.folder / f"{name}.md", f"{title}\n\n{''.join(lines)}")
        if show:
            width = shutil.get_terminal_size().columns
            print(title, "", *table_lines(header, rows, width), "", sep="\n", flush=True)

    def figure(self, name: str, figure: Figure) -> None:
        """Write NAME.pdf and NAME.png."""
        for suffix in ("pdf", "png"):
            figure.savefig(drawn := io.BytesIO(), format=suffix, bbox_inches="tight", dpi=110)
            with whole_file(self.folder / f"{name}.{suffix}") as file:
                file.write(drawn.getvalue())


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)

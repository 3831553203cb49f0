import pandas as pd

from models.report import Report


def test_names_stay_text_in_spreadsheets_and_pages(tmp_path):
    table = pd.DataFrame({"file": ["=1+1", "[/a]|<b>"], "share": [-0.123456, None]})
    Report(tmp_path).table("files", "Files", table)
    assert (tmp_path / "files.csv").read_text().splitlines()[1] == "'=1+1,-0.123456"
    assert (tmp_path / "files.md").read_text().splitlines()[-2:] == [
        "| =1+1 | -0.1235 |",
        "| [/a]&#124;&lt;b> |  |",
    ]


def test_a_wide_table_fits_80_columns_with_every_name_and_number_whole(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "80")
    figures = {f"Threshold on packets/s {n}": [f"{n}00 of 1,000"] for n in range(1, 10)}
    name = "False rules a device-day, 95% bound"
    Report(tmp_path).table("totals", "Totals", pd.DataFrame({"Figure": [name], **figures}))
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    assert name in text and text.count("Threshold") == 9
    assert all(cell in text for (cell,) in figures.values())

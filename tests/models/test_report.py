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

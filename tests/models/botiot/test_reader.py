import pandas as pd
import pytest

from detector.errors import InputError
from models.botiot import reader
from models.botiot.reader import NO_PORT, read_records
from models.botiot.timeline import COLUMNS

WANTED = (*COLUMNS, "sport", "dport", "proto", "state")


def read(*paths, columns=WANTED):
    return pd.concat(read_records(paths, columns), ignore_index=True)


@pytest.mark.parametrize(
    ("name", "rows", "first_packets"),
    [("five-percent", 96, 10), ("full-ordered-run", 1109, 4), ("semicolon-export", 142, 4)],
)
def test_reads_the_published_layouts(data, name, rows, first_packets):
    table = read(data / "bot-iot" / "layouts" / f"{name}.csv")
    assert (len(table), table["pkts"][0]) == (rows, first_packets)
    assert table["pkts"].equals(table["spkts"] + table["dpkts"])


@pytest.mark.parametrize(
    ("name", "rows", "lacking"), [("scans-no-addresses", 5000, "daddr"), ("ten-best", 13, "pkts")]
)
def test_a_reduced_layout_gives_what_it_has_and_names_what_it_lacks(data, name, rows, lacking):
    path = data / "bot-iot" / "layouts" / f"{name}.csv"
    assert len(read(path, columns=["srate", "category"])) >= rows - 1
    with pytest.raises(InputError, match=rf"no column named .*\b{lacking}\b"):
        read(path)


def test_official_files_need_no_header_and_their_names_file_adds_nothing(records, save):
    names = save(records[:0], "names.csv")
    assert read(save(records, "1.csv", header=False), names).equals(read(save(records)))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", ";").replace(".25;", ",25;").replace(".75;", ",75;"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        str.upper,
        lambda text: text.replace("\n", "\n\n" + "," * 34 + "\n"),
        lambda text: "Bot-IoT, a sample\n\n" + text,
        lambda text: text.replace("\n3,", "\n" + text.partition("\n")[0] + "\n3,"),
    ],
    ids=["semicolons", "commas", "tabs", "spaces", "windows", "upper", "blanks", "title", "joined"],
)
def test_a_file_as_people_save_it_gives_the_same_records(records, save, saved):
    path = save(records[::100].assign(pkseqid=range(33)))
    clean = read(path)
    path.write_text(saved(path.read_text()), encoding="utf-8")
    assert read(path).equals(clean)


def test_ports_are_read_in_every_spelling(records, save):
    path = save(records[:5].assign(sport=["", "-1", "0x0303", "80.0", "443"]))
    assert read(path)["sport"].tolist() == [NO_PORT, NO_PORT, 0x0303, 80, 443]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("pkts", "1.5"),
        ("dur", "soon"),
        ("dur", ""),
        ("rate", "inf"),
        ("bytes", "-60"),
        ("dport", "70000"),
        ("daddr", ""),
        ("stime", "1528080012250"),
        ("proto", "tpc"),
        ("proto", "3"),
        ("state", "<b>RST</b>"),
        ("category", "Flood"),
    ],
)
def test_a_bad_cell_is_named_by_line_and_column(records, save, monkeypatch, column, cell):
    monkeypatch.setattr(reader, "CHUNK_ROWS", 10)
    table = records[:30].astype(object)
    table.loc[24, column] = cell
    with pytest.raises(InputError, match=f"line 26: {column} is '?{cell or 'empty'}"):
        read(save(table))


def test_times_that_a_spreadsheet_rounded_are_refused(records, save):
    with pytest.raises(InputError, match=r"stime is rounded \(1.53E\+09\)"):
        read(save(records[:5].assign(stime="1.53E+09")))


def test_records_come_in_bounded_chunks(records, save, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_ROWS", 1500)
    assert [len(chunk) for chunk in read_records([save(records)], ["pkts"])] == [1500, 1500, 250]


def test_a_bad_last_file_is_refused_before_the_first_is_read(records, save):
    chunks = read_records([save(records), save(records.drop(columns="seq"), "2.csv")], WANTED)
    with pytest.raises(InputError, match=r"2\.csv.* seq"):
        next(chunks)

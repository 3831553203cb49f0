from ipaddress import ip_address

import pytest

from detector.capture.reader import read_packets
from detector.errors import InputError
from detector.packets import IPV4, IPV6, TCP, UDP, blank, to_halves
from models.labels import read_labels

CLEAN = """file,label,split,device_mac,attackers,bystanders,victims,protocol,packets
a/plug.pcap,benign,test,02:00:00:00:00:0a,,,,,12345
flood.pcap,ddos,,,10.0.0.0/8 2001:db8::/32,10.0.0.9,192.0.2.1 fd00::1,tcp,
"""


def read(folder, text):
    (folder / "labels.csv").write_text(text, encoding="utf-8", newline="")
    return read_labels(folder)


def test_rows_have_typed_fields_and_paths_beside_the_file(tmp_path):
    plug, flood = read(tmp_path, CLEAN)
    assert (plug.path, plug.split) == (tmp_path / "a/plug.pcap", "test")
    assert (plug.device_mac, plug.packets) == (0x02000000000A, 12345)
    assert (flood.split, flood.protocol, flood.packets) == ("train", TCP, None)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Captures of our lab, 2026\n\n" + CLEAN,
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("file,label", "File,LABEL").replace("device_mac", "Device MAC"),
        CLEAN.replace("ddos", "DDoS").replace("tcp", "TCP").replace("a/", "a\\"),
        CLEAN.replace("12345", "1.2345E+04"),
        CLEAN.replace(",", ";").replace("12345", "1,2345e4"),
        CLEAN.replace("12345", '"12,345"').replace("02:00:00:00:00:0a", "02-00-00-00-00-0A"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column named file, label"),
        ("file,kind\na,b\n", "no column named label"),
        ("file,label\n", "lists no captures"),
        ("file,label,label\na,dos,dos\n", "label appears twice"),
        ("file,label\n,dos\n", "line 2: the file is missing"),
        ("file,label\na,dos,extra\n", "line 2: more cells"),
        ("file,labels\na,dos\n", "is 'labels' meant to be label"),
        ("file,label\na\0.pcap,dos\n", "line 2: a cell has a NUL"),
        ('file,label,note\na,dos,"fast\nb,dos,slow\n', "line 2: a quote is never closed"),
        (CLEAN.replace("attackers", "attacker"), "'attacker'; did you mean attackers"),
        (CLEAN.replace("victims", "Victim networks"), "did you mean victims"),
        (CLEAN.replace("protocol", "proto"), "did you mean protocol"),
        (CLEAN.replace("split", "spilt"), "did you mean split"),
        (CLEAN.replace("12345", "1.25E+01"), "packets: '1.25E.01' is not a whole number"),
        (CLEAN.replace("ddos", "flood"), "line 3, label: 'flood' is not one of"),
        (CLEAN.replace("10.0.0.9", "10.0.0"), "line 3, bystanders: '10.0.0'"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_columns_of_the_users_own_are_allowed(tmp_path, caplog):
    own = 'file,label,notes,victim_name,source,victims_seen\na,dos,"two\nlines",hub,our lab,\n'
    assert read(tmp_path, own) == read(tmp_path, "file,label\na,dos\n")
    assert (
        read(tmp_path, "file,label,attackers,victims,attacker\na,dos,,,10.0.0.1\n")[0].attackers
        == ()
    )
    assert caplog.messages == []


@pytest.mark.parametrize("name", ["attack_ip", "attack_src", "atacker_ip", "source", "target"])
@pytest.mark.parametrize(("given", "absent"), [("attackers", "victims"), ("victims", "attackers")])
def test_an_unread_column_of_addresses_is_a_warning(tmp_path, caplog, name, given, absent):
    read(tmp_path, f"file,label,{given},{name}\na,benign,,\nb,dos,,10.0.0.1\n")
    (message,) = caplog.messages
    assert f"{name!r} holds addresses" in message and absent in message


def test_a_near_miss_that_may_be_the_users_own_is_a_warning(tmp_path, caplog):
    assert len(read(tmp_path, "file,label,attacker\na,dos,kali\n")) == 1
    assert "'attacker' is not read; did you mean attackers?" in caplog.text


@pytest.mark.parametrize(
    ("src", "dst", "protocol", "attack", "reply"),
    [
        ("10.1.2.3", "192.0.2.1", TCP, True, False),
        ("192.0.2.1", "10.1.2.3", TCP, False, True),
        ("2001:db8::5", "fd00::1", TCP, True, False),
        ("2001:db9::5", "fd00::1", TCP, False, False),
        ("10.0.0.9", "192.0.2.1", TCP, False, False),
        ("10.1.2.3", "192.0.2.2", TCP, False, False),
        ("10.1.2.3", "192.0.2.1", UDP, False, False),
    ],
)
def test_attack_packets_and_their_replies(tmp_path, src, dst, protocol, attack, reply):
    benign, flood = read(tmp_path, CLEAN)
    packets = blank(1)
    packets["ethertype"], packets["protocol"] = IPV6 if ":" in src else IPV4, protocol
    packets["src_hi"], packets["src_lo"] = to_halves(ip_address(src))
    packets["dst_hi"], packets["dst_lo"] = to_halves(ip_address(dst))
    assert (flood.attack_mask(packets)[0], flood.reply_mask(packets)[0]) == (attack, reply)
    assert not benign.attack_mask(packets).any()


def test_the_public_captures_hold_the_counts_that_their_labels_give(data):
    for row in read_labels(data):
        packets = read_packets(row.path)
        counts = len(packets), row.attack_mask(packets).sum()
        assert counts == (row.packets, row.attack_packets), row.file

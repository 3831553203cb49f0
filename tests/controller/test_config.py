import re
from pathlib import Path

import pytest

from controller.config import Config, current_config, read_config
from controller.rules import Ingress
from detector.errors import InputError

CLEAN = """mode = "observe"
bundle = "ours"
hold_s = 60
uplinks = [{ switch = 0xa1, port = 2 }]

[[allow]]
source = "10.0.0.0/24"
labels = ["scan"]

[responses.dos]
action = "limit"
"""


def read(folder, text):
    (folder / "config.toml").write_text(text, encoding="utf-8", newline="")
    return read_config(folder / "config.toml")


def test_without_a_file_it_enforces_and_listens_on_loopback(monkeypatch):
    monkeypatch.delenv("FLOODWALL_CONFIG", raising=False)
    config = current_config()
    assert config.mode == "enforce"
    assert config.api.listen.is_loopback and config.network.listen.is_loopback


def test_settings_reach_the_policy_and_the_network(tmp_path):
    config = read(tmp_path, CLEAN)
    assert (config.policy.mode, config.policy.responses.dos.action) == ("observe", "limit")
    assert config.network.uplinks == {Ingress(0xA1, 2)}
    assert config.bundle == tmp_path / "ours"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("mode", "Mode").replace("observe", "OBSERVE").replace("scan", "Scan"),
        CLEAN.replace("responses.dos", "Responses.DoS").replace("hold_s", "hold-s"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('mod = "observe"', "mod: unknown key; did you mean mode?"),
        (CLEAN + "workers = 2", "responses.dos.workers: unknown key here; it belongs above"),
        ("[network]\nuplinks = [[1, 2]]", "network: uplinks belongs above"),
        (CLEAN.replace("observe", "watch"), "mode: Input should be 'enforce' or 'observe'"),
        (CLEAN.replace("/24", "/99"), "allow[1].source: "),
        (CLEAN.replace(".0/24", ".5/24"), "has host bits set"),
        (CLEAN.replace('["scan"]', '"scan"'), "labels: should be a list"),
        ("[[allow]]\nsource = 10", "allow[1].source: "),
        ("[[allow]]\nservice = 80", "allow[1]: give a source"),
        ("[api]\nport = 70000", "api.port: "),
        ("[webhook]\nurl = 'file:///x'", "webhook.url: "),
        ("version = 2\nmode = 'new'", "version 2 is for a newer Floodwall"),
        ("Workers = 1\nworkers = 2", "workers is given twice"),
        ("Our settings\n" + CLEAN, "line 1"),
        ("; a note\n" + CLEAN, "a comment starts with #"),
        pytest.param("#" * 2_000_000, "larger than", id="huge"),
    ],
)
def test_a_fault_is_one_line_that_names_its_key(tmp_path, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)) as refusal:
        read(tmp_path, text)
    assert "\n" not in str(refusal.value)


def test_the_manuals_examples_are_valid_and_it_names_every_key(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    for example in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        read(tmp_path, example)
    schema = Config.model_json_schema()
    keys = {
        key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())
    }
    assert {key for key in keys if not re.search(rf"\b{key}\b", page)} == set()

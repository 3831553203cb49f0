"""The one optional config file: TOML, with the policy's settings at its top level."""

import difflib
import os
import re
import tomllib
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import (
    BaseModel,
    Field,
    HttpUrl,
    IPvAnyAddress,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from controller.network.settings import NetworkSettings
from controller.respond.settings import Label, PolicySettings, Section
from detector.errors import InputError

CONFIG_VARIABLE = "FLOODWALL_CONFIG"
VERSION = 1
MAX_BYTES = 1 << 20
PATH_KEYS = ("bundle", "key", "certificate", "authority")
"""Relative to the config file."""
WORD_KEYS = ("mode", "action", "when", "labels", "log", "forwarding")
"""Their values are words of ours, in any letter case."""


class Api(Section):
    listen: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: int | None = Field(default=None, ge=1, le=65535)
    host_names: tuple[str, ...] = ()
    """Names by which browsers reach it, besides localhost."""


class History(Section):
    incidents: int = Field(default=100_000, ge=1)
    days: float = Field(default=90, gt=0)


class Webhook(Section):
    url: HttpUrl
    labels: frozenset[Label] = frozenset(get_args(Label))


class Config(PolicySettings):
    version: int = Field(default=VERSION, ge=1, le=VERSION)
    bundle: Path | None = None
    workers: int = Field(default=1, ge=1, le=64)
    log: Literal["text", "json"] = "text"
    network: NetworkSettings = Field(default=NetworkSettings(), validate_default=True)
    api: Api = Api()
    history: History = History()
    webhook: Webhook | None = None

    @property
    def policy(self) -> PolicySettings:
        return PolicySettings(**{name: getattr(self, name) for name in PolicySettings.model_fields})

    @field_validator("network", mode="before")
    @classmethod
    def _without_own_uplinks(cls, network: object) -> object:
        # Only the top-level key reaches the policy too.
        if isinstance(network, dict) and "uplinks" in network:
            raise ValueError("uplinks belongs above the first [section]")
        return network

    @field_validator("network")
    @classmethod
    def _with_uplinks(cls, network: NetworkSettings, info: ValidationInfo) -> NetworkSettings:
        uplinks = frozenset(port.ingress for port in info.data.get("uplinks", ()))
        return network.model_copy(update={"uplinks": uplinks})


def current_config() -> Config:
    """The file that the environment names, or else the defaults."""
    path = os.environ.get(CONFIG_VARIABLE)
    return read_config(Path(path)) if path else Config()


def read_config(path: Path) -> Config:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} is larger than a config may be (1 MB)")
        table = _normalised(tomllib.loads(text), "", path)
        if isinstance(version := table.get("version"), int) and version > VERSION:
            raise InputError(f"{path}: version {version} is for a newer Floodwall; upgrade it")
        return Config.model_validate(table)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not TOML: {error}. Text goes in quotes, and a comment starts with #"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path}: its lists or tables are nested too deeply") from error
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error, Config)}") from error
    except ValueError as error:  # such as a number with more digits than Python converts
        raise InputError(f"{path}: {error}") from error


def describe(error: ValidationError, model: type[BaseModel]) -> str:
    """The first fault in one line that names its key."""
    first = error.errors()[0]
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    key, fault = "".join(steps).lstrip("."), first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        name, places = str(first["loc"][-1]), _key_places(model)
        near = difflib.get_close_matches(name, places, 1)
        if name in places:
            return f"{key}: unknown key here; it belongs {places[name]}"
        return f"{key}: unknown key" + (f"; did you mean {near[0]}?" if near else "")
    if first["type"] in ("frozen_set_type", "tuple_type"):
        fault = "should be a list, in [brackets]"
    if not isinstance(found := first["input"], dict):
        fault += f" (found {str(found) if isinstance(found, Path) else found!r:.60})"
    return f"{key}: {fault}" if key else fault


def _key_places(model: type[BaseModel]) -> dict[str, str]:
    schema = model.model_json_schema()
    inner = (
        name for part in schema.get("$defs", {}).values() for name in part.get("properties", ())
    )
    top = dict.fromkeys(schema["properties"], "above the first [section]")
    return dict.fromkeys(inner, "in another section") | top


def _normalised(value: Any, key: str, path: Path) -> Any:
    if isinstance(value, dict):
        table = {}
        for spelling, item in value.items():
            if not spelling.isprintable():
                raise InputError(f"{path}: {spelling!r:.60}: unknown key")
            if (name := spelling.lower().replace("-", "_")) in table:
                raise InputError(f"{path}: {name} is given twice")
            table[name] = _normalised(item, name, path)
        return table
    if isinstance(value, list):
        return [_normalised(item, key, path) for item in value]
    if isinstance(value, str) and key in PATH_KEYS:
        if control := re.search(r"[\0-\x1f]", value):
            name = "a NUL" if control[0] == "\0" else "a control"
            raise InputError(f"{path}: {key}: the path has {name} character (found {value!r:.60})")
        return path.absolute().parent / os.path.expanduser(value)  # noqa: PTH111
    return value.strip().lower() if isinstance(value, str) and key in WORD_KEYS else value

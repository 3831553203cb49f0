"""Picks Ryu or its continuation os-ken: whichever launched this process. Only this names them."""

import sys
from importlib import import_module
from typing import Any

PACKAGE, _APP = ("ryu", "RyuApp") if "ryu" in sys.modules else ("os_ken", "OSKenApp")


def load(module: str) -> Any:
    return import_module(f"{PACKAGE}.{module}")


def app_class() -> Any:
    return getattr(load("base.app_manager"), _APP)

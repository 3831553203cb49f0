"""The HTML report: one file, drawn by the dashboard's own scripts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from controller import service
from controller.scanning.profile import Profile
from controller.scanning.scan import Result

FOLDERS = Path(__file__).parent, Path(service.__file__).with_name("page")


class Scanned(NamedTuple):
    result: Result
    profile: Profile


class Unreadable(NamedTuple):
    file: str
    error: str


def render_report(scans: Sequence[Scanned | Unreadable]) -> str:
    from jinja2 import Environment, FileSystemLoader  # which a scan without a report is spared

    captures = [
        each.result.model_dump(serialize_as_any=True) | {"samples": each.profile.samples()}
        if isinstance(each, Scanned)
        else each._asdict()
        for each in scans
    ]
    environment = Environment(loader=FileSystemLoader(FOLDERS), autoescape=True)
    return environment.get_template("report.html").render(captures=captures)

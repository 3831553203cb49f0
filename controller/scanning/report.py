"""The HTML report: one file, drawn by the dashboard's own scripts."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from controller import service
from controller.scanning.profile import Profile
from controller.scanning.scan import Result

FOLDERS = Path(__file__).parent, Path(service.__file__).with_name("page")


def render_report(scans: Sequence[tuple[Result, Profile]]) -> str:
    captures = [
        result.model_dump(serialize_as_any=True) | {"samples": profile.samples()}
        for result, profile in scans
    ]
    environment = Environment(loader=FileSystemLoader(FOLDERS), autoescape=True)
    return environment.get_template("report.html").render(captures=captures)

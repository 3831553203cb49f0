"""An outcome for the terminal, as JSON, and as a page with a timeline."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from rich.console import Console
from rich.table import Table
from rich.text import Text

from detector.files import write_text
from scenarios.stage.expectations import Check
from scenarios.stage.outcome import Outcome

FORMAT = 1
STEP_S, MOST_STEPS = 0.1, 600
MOST_ROWS = 12


def show(outcome: Outcome, checks: Sequence[Check]) -> None:
    console = Console()
    if outcome.incidents:
        rows = [[each[key] for key in ("label", "action", "reason")] for each in outcome.incidents]
        console.print(_table("Verdicts", ["Label", "Action", "Reason"], rows))
    if outcome.rules:
        rows = [
            [f"{rule.installed_at:.2f} s", rule.switch, rule.text.replace(",", " "), rule.packets]
            for rule in outcome.rules
        ]
        columns = ["From", "Switch", "Rule", "Packets"]
        console.print(_table("Rules, as read from the switch", columns, rows))
    if checks:
        marks = {True: Text("pass", "green"), False: Text("FAIL", "bold red")}
        rows = [[check.expected, check.measured, marks[check.passed]] for check in checks]
        console.print(_table("What got through", ["Expected", "Measured", ""], rows))
    if outcome.stopped is not None and outcome.drift:
        console.print(f"{outcome.stopped:.1%} of the attack's packets were stopped")
    if outcome.drift:
        console.print(Text(str(outcome.drift)))


def _table(title: str, columns: list[str], rows: Sequence[Sequence[object]]) -> Table:
    more = f"and {len(rows) - MOST_ROWS} more" if len(rows) > MOST_ROWS else None
    table = Table(*columns, title=title, title_justify="left", caption=more)
    for row in rows[:MOST_ROWS]:
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    return table


def summary(name: str, story: str, outcome: Outcome, checks: Sequence[Check]) -> dict[str, Any]:
    step_s = STEP_S * math.ceil(outcome.seconds / STEP_S / MOST_STEPS)
    edges = np.arange(0, outcome.seconds + step_s, step_s)
    return {
        "format": FORMAT,
        "scenario": name,
        "story": story,
        "passed": all(check.passed for check in checks),
        "checks": [check._asdict() for check in checks],
        "seconds": outcome.seconds,
        "step_s": step_s,
        "traffic": {
            kind: {
                "sent": len(passage.sent),
                "delivered": len(passage.delivered),
                "sent_by_step": np.histogram(passage.sent, edges)[0].tolist(),
                "delivered_by_step": np.histogram(passage.delivered, edges)[0].tolist(),
            }
            for kind, passage in (("attack", outcome.attack), ("benign", outcome.benign))
        },
        "requests": len(outcome.requests),
        "requests_answered": sum(request.answered for request in outcome.requests),
        "first_rule_s": outcome.first_rule_s,
        "rules": [asdict(rule) for rule in outcome.rules],
        "incidents": outcome.incidents,
        "drift": asdict(outcome.drift) if outcome.drift else None,
    }


def write(stem: Path, story: str, outcome: Outcome, checks: Sequence[Check]) -> None:
    facts = summary(stem.name, story, outcome, checks)
    pages = Environment(loader=PackageLoader("scenarios.stage", "."), autoescape=True)
    stem.parent.mkdir(parents=True, exist_ok=True)
    write_text(stem.with_name(f"{stem.name}.json"), json.dumps(facts, indent=1) + "\n")
    write_text(stem.with_name(f"{stem.name}.html"), pages.get_template("report.html").render(facts))
    print(f"The report is in {stem}.html and {stem}.json")

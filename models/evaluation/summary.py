"""Tables and plots of a table of outcomes."""

import logging

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import chi2

from models.report import Report

FLOODS = ("dos", "ddos")
BLOCKABLE = (*FLOODS, "scan")

log = logging.getLogger(__name__)


def totals(outcomes: pd.DataFrame) -> dict[str, object]:
    """The figures of one detector."""
    plain, mutated = outcomes[outcomes.mutation == 0], outcomes[outcomes.mutation > 0]
    benign, attacks = plain[plain.label == "benign"], plain[plain.label.isin(BLOCKABLE)]
    floods = attacks[attacks.label.isin(FLOODS)]
    stopped = _stopped_percent(floods)
    days, false_rules = benign.hours.sum() / 24, benign.false_rules.sum()
    figures = {
        "Attack files with a rule": _share(attacks.first_rule_s.notna()),
        "Flood packets stopped, mean %": stopped.mean(),
        "Flood packets stopped, worst %": stopped.min(),
        "Bystander packets lost, %": 100
        * attacks.bystanders_lost.sum()
        / max(1, attacks.bystander_packets.sum()),
        "Time to first rule, median s": attacks.first_rule_s.median(),
        "Rules in one file, most": int(plain.rules.max()),
        "False rules in attack files": int(plain[plain.label != "benign"].false_rules.sum()),
        "Theft files with an incident": _share(plain[plain.label == "theft"].detected),
        "Benign files with a rule": _share(benign.false_rules > 0),
        "Benign files with an alert": _share(benign.alerts > 0),
        "Benign device-days": days,
        # The exact upper limit of a Poisson rate.
        "False rules a device-day, 95% bound": chi2.ppf(0.95, 2 * false_rules + 2) / 2 / days
        if days
        else np.nan,
    }
    if len(mutated):
        ruled = mutated[mutated.label.isin(BLOCKABLE)].first_rule_s.notna()
        figures["Mutated attack files with a rule"] = _share(ruled)
        figures["Mutated benign files with a rule"] = _share(
            mutated[mutated.label == "benign"].false_rules > 0
        )
    return figures


def write_summary(outcomes: pd.DataFrame, report: Report) -> None:
    report.table("files", "Every capture, detector and mutation", outcomes, show=False)
    first = outcomes[(outcomes.detector == outcomes.detector.iloc[0]) & (outcomes.mutation == 0)]
    for file in first.file[(first.label != "benign") & (first.attack_packets == 0)]:
        log.warning("%s: no packet matches its attackers, victims and protocol", file)
    notable = first[(first.label != "benign") | (first.false_rules > 0)]
    shown = {
        "File": notable.file,
        "Label": notable.label,
        "Stopped %": _stopped_percent(notable),
        "Bystanders lost": notable.bystanders_lost,
        "First rule s": notable.first_rule_s,
        "Rules": notable.rules,
        "False rules": notable.false_rules,
        "Alerts": notable.alerts,
    }
    report.table("attacks", "Attacks, and benign captures with a rule", pd.DataFrame(shown))
    by_detector = {name: totals(own) for name, own in outcomes.groupby("detector", sort=False)}
    report.table("totals", "Totals", pd.DataFrame(by_detector).reset_index(names="Figure"))
    floods = outcomes[outcomes.label.isin(FLOODS) & (outcomes.mutation == 0)]
    if len(floods):
        report.figure("floods", _plot(floods))


def _plot(floods: pd.DataFrame) -> Figure:
    files = {file: row for row, file in enumerate(floods.file.unique())}
    figure = Figure(figsize=(11, 1.8 + 0.45 * min(len(files), 100)), layout="constrained")
    stopped, delay = figure.subplots(1, 2, sharey=True)
    detectors = floods.groupby("detector", sort=False)
    height = 0.8 / len(detectors)
    for index, (name, own) in enumerate(detectors):
        rows = own.file.map(files) - 0.4 + height * (index + 0.5)
        stopped.barh(rows, _stopped_percent(own), height, label=name)
        delay.plot(own.first_rule_s.astype(float), rows, "o")
    stopped.set_yticks(
        list(files.values()), [file.rpartition("/")[2] for file in files], parse_math=False
    )
    stopped.set(xlabel="Attack packets stopped (%)", xlim=(0, 100), ylim=(len(files) - 0.5, -0.5))
    delay.set(xlabel="Seconds to the first rule", xscale="log", xlim=(1e-3, 100))
    delay.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _stopped_percent(outcomes: pd.DataFrame) -> pd.Series:
    return 100 * outcomes.attack_stopped / outcomes.attack_packets


def _share(flags: pd.Series) -> str:
    return f"{int(flags.sum())} of {len(flags)}"

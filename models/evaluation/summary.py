"""Tables and plots of a table of outcomes."""

import logging

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import chi2

from models.evaluation.run import SCENE
from models.report import Report

FLOODS, HONEST = ("dos", "ddos"), ("benign", "heavy", SCENE)
FLOOD_PACKETS, NOTICEABLE_PACKETS = 1000, 200
"""A smaller flood is mostly over before any rule, and a smaller attack may pass unreported."""

log = logging.getLogger(__name__)


def totals(outcomes: pd.DataFrame) -> dict[str, object]:
    """The figures of one detector."""
    plain, mutated = outcomes[outcomes.mutation == 0], outcomes[outcomes.mutation > 0]
    benign, attacks = plain[plain.label == "benign"], plain[~plain.label.isin(HONEST)]
    hostile, others = attacks[attacks.hostile], attacks[~attacks.hostile & ~attacks.guessing]
    floods = hostile[hostile.label.isin(FLOODS) & (hostile.attack_packets >= FLOOD_PACKETS)]
    stopped = _stopped_percent(floods)
    days, false_rules = benign.hours.sum() / 24, benign.false_rules.sum()
    figures = {
        "Hostile floods and scans with a rule": _share(hostile.first_rule_s.notna()),
        "Hostile flood packets stopped, mean %": stopped.mean(),
        "Hostile flood packets stopped, worst %": stopped.min(),
        "Other attacks with an incident": _share(
            others[others.attack_packets >= NOTICEABLE_PACKETS].detected
        ),
        "Bystander packets lost, %": _lost_percent(attacks),
        "Time to first rule, median s": hostile.first_rule_s.median(),
        "Rules in one file, most": int(plain.rules.max()),
        "False rules in attack files": int(attacks.false_rules.sum()),
        "Benign files with a rule": _share(benign.false_rules > 0),
        "Benign files with an alert": _share(benign.alerts > 0),
        "Benign packets lost, %": _lost_percent(benign),
        "Benign device-days": days,
        # The exact upper limit of a Poisson rate.
        "False rules a device-day, 95% bound": chi2.ppf(0.95, 2 * false_rules + 2) / 2 / days
        if days
        else np.nan,
    }
    for label, name in (("heavy", "Heavy files"), (SCENE, "Honest scenes")):
        if len(own := plain[plain.label == label]):
            figures[f"{name} with a rule"] = _share(own.false_rules > 0)
            figures[f"{name}' packets lost, %"] = _lost_percent(own)
    if len(mutated):
        figures["Mutated hostile files with a rule"] = _share(
            mutated[mutated.hostile].first_rule_s.notna()
        )
        figures["Mutated benign files with a rule"] = _share(
            mutated[mutated.label == "benign"].false_rules > 0
        )
    return figures


def write_summary(outcomes: pd.DataFrame, report: Report) -> None:
    report.table("files", "Every capture, detector and mutation", outcomes, show=False)
    first = outcomes[(outcomes.detector == outcomes.detector.iloc[0]) & (outcomes.mutation == 0)]
    for file in first.file[~first.label.isin(HONEST) & (first.attack_packets == 0)]:
        log.warning("%s: no packet matches its attackers, victims and protocol", file)
    notable = first[~first.label.isin(HONEST) | (first.false_rules > 0)]
    shown = {
        "File": notable.file,
        "Label": notable.label,
        "Hostile": notable.hostile,
        "Stopped %": _stopped_percent(notable),
        "Bystanders lost": notable.bystanders_lost,
        "First rule s": notable.first_rule_s,
        "Rules": notable.rules,
        "False rules": notable.false_rules,
        "Alerts": notable.alerts,
    }
    report.table("attacks", "Attacks, and honest traffic with a rule", pd.DataFrame(shown))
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


def _lost_percent(outcomes: pd.DataFrame) -> float:
    return float(100 * outcomes.bystanders_lost.sum() / max(1, outcomes.bystander_packets.sum()))


def _share(flags: pd.Series) -> str:
    return f"{int(flags.sum())} of {len(flags)}"

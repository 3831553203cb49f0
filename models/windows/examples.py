"""Training windows: the engine's own snapshots of tagged traffic."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from controller.respond.settings import PolicySettings
from controller.simulation.runner import simulate
from detector.bundle import BENIGN, CLASSES, FLOW_VERDICT, WINDOW_VERDICT, Bundle
from detector.capture.reader import read_batches
from detector.engine import Engine
from detector.engine.layout import RECORD_PACKETS, SNAPSHOT
from detector.flow_image import flow_images
from detector.packets import SYN, Packets, Rows, in_order, is_ip, join
from detector.timeline import Timeline
from detector.verdicts import Snapshots, Verdicts
from models.labels import Labelled
from models.synthetic import attacks, benign
from models.synthetic.scene import CLIENT, SERVER, Scene
from models.windows.augment import distort

EXAMPLE = np.dtype(
    [("image", "u1", (16, 16, 3)), ("label", "u1"), ("blamed", "?", 48), ("source", "u2")]
)
"""`source` is an index into the list of labs and scenes."""
ATTACK_PACKETS = 12
"""A window with fewer is left out: it is no longer benign, and not yet plainly an attack."""
FIRST, LATER = 8, 10
"""Windows taken from one run: the first, where detection time is won, and some from the rest."""
PIECE = 20_000
"""Long captures are cut into pieces of this many packets."""
MOST_PIECES = 50
OBSERVE = PolicySettings(mode="observe")


@dataclass(frozen=True, slots=True)
class Piece:
    """Packets of a labelled capture, the attack's tagged with their class."""

    lab: str
    packets: Packets


def read_pieces(row: Labelled, rng: np.random.Generator) -> list[Piece]:
    """The capture in pieces; of a very long one, an even sample of them."""
    timeline, kept = Timeline(), list[Piece]()
    tag = CLASSES.index("dos" if row.label == "ddos" else row.label)
    seen = 0
    for batch in read_batches(row.path):
        packets = batch.packets
        packets["time"] = timeline.steady(packets["time"])
        packets["tag"] = row.attack_mask(packets) * tag
        for start in range(0, len(packets), PIECE):
            piece, seen = Piece(row.lab, join([packets[start : start + PIECE]])), seen + 1
            if len(kept) < MOST_PIECES:
                kept.append(piece)
            elif (slot := rng.integers(seen)) < MOST_PIECES:
                kept[slot] = piece
    return kept


def snapshots_of(
    packets: Packets, denoiser: Bundle | None = None
) -> tuple[Rows, NDArray[np.bool_]]:
    """Every window that a controller would judge, as `EXAMPLE` rows, and which are usable."""
    taken = [np.zeros(0, SNAPSHOT)]

    def by_tags(due: Snapshots, engine: Engine) -> Verdicts:
        """Call benign windows so, which earns counting rules, and leave the others undecided."""
        taken.append(due.windows)
        records, present = engine.records(due.windows["serials"])
        windows, heads = (
            np.zeros(len(present), WINDOW_VERDICT),
            np.zeros(len(due.heads), FLOW_VERDICT),
        )
        windows["classes"][:, BENIGN] = np.where((records["tag"] * present).any(1), 0.5, 1)
        if denoiser:
            heads = denoiser.judge_flows(flow_images(due.heads["sizes"], due.heads["gaps_s"]))
        return Verdicts(windows, heads)

    simulation, _ = simulate(
        packets, denoiser or Bundle.load(), settings=OBSERVE, judge_with=by_tags
    )
    windows = join(taken)
    records, present = simulation.defence.engine.records(windows["serials"])  # (windows, 48)
    tags = records["tag"] * present
    examples = np.zeros(len(windows), EXAMPLE)
    examples["image"], examples["label"], examples["blamed"] = (
        windows["image"],
        tags.max(1, initial=0),
        tags > 0,
    )
    attack_packets = (np.minimum(records["sent"], RECORD_PACKETS) * (tags > 0)).sum(1)
    current = (attack_packets >= ATTACK_PACKETS) & (tags[:, -12:] > 0).any(1)
    return examples, current | (examples["label"] == 0)


def sample(packets: Packets, rng: np.random.Generator, bundle: Bundle, scale: int = 1) -> Rows:
    """A few windows of each kind that the packets hold."""
    examples, usable = snapshots_of(packets, bundle if rng.random() < 0.3 else None)
    chosen = []
    for is_attack in (False, True):
        found = np.flatnonzero(usable & ((examples["label"] > 0) == is_attack))
        chosen += [found[:FIRST], rng.permutation(found[FIRST:])[: LATER * scale]]
    return examples.take(np.concatenate(chosen))


def draw_scene(rng: np.random.Generator, attack: bool) -> tuple[str, Packets]:
    """A scene's name and its packets, as the tap might show them."""
    scenes = attacks.SCENES if attack else benign.SCENES
    often = np.array(list(scenes.values()))
    play: Callable[[Scene], None] = list(scenes)[rng.choice(len(scenes), p=often / often.sum())]
    scene = Scene(rng)
    play(scene)
    packets = scene.packets()
    senders = packets["port"] == 1
    return play.__name__, distort(packets, rng, senders, scene.may_pad, scene.may_shape)


def scene_examples(
    count: int, rng: np.random.Generator, bundle: Bundle
) -> Iterator[tuple[str, Rows]]:
    for _ in range(count):
        attack = rng.random() < 0.45
        name, packets = draw_scene(rng, attack)
        if rng.random() < (0.35 if attack else 0.1):
            packets = _overlay(draw_scene(rng, attack=False)[1], packets, rng)
        yield name, sample(packets, rng, bundle)


def capture_examples(
    pieces: Sequence[Piece], rounds: int, rng: np.random.Generator, bundle: Bundle
) -> Iterator[tuple[str, Rows]]:
    """Each piece as it is, and then distorted, with attacks mixed into some benign ones."""
    for piece in pieces:
        packets, tagged = piece.packets, piece.packets["tag"] > 0
        scale = 1 + len(packets) // 1000
        yield piece.lab, (plain := sample(packets, rng, bundle, scale))
        may_pad, may_shape = _survives_mutation(packets[tagged])
        for _ in range(rounds * (2 if tagged.any() else 1) if len(plain) else 0):
            senders = tagged if tagged.any() else packets["src_lo"] == rng.choice(packets["src_lo"])
            varied = distort(packets, rng, senders, may_pad, may_shape)
            if not tagged.any() and rng.random() < 0.15:
                varied = _overlay(varied, draw_scene(rng, attack=True)[1], rng)
            yield piece.lab, sample(varied, rng, bundle, 1 + scale // 4)


def _survives_mutation(attack: Packets) -> tuple[bool, bool]:
    """Whether it is still an attack when padded, and when shaped.

    On a few flows, padding hides all that marks a slow flood, and shaping slows a fast one down.
    """
    if not len(attack) or len(np.unique(attack[["src_lo", "dst_lo", "sport", "dport"]][:500])) > 24:
        return True, True
    return bool(len(attack) > 900 * np.ptp(attack["time"]) or (attack["flags"] == SYN).all()), False


def _overlay(background: Packets, scene: Packets, rng: np.random.Generator) -> Packets:
    """Move a scene into other traffic: onto the port, server and maybe client of one packet."""
    anchors = np.flatnonzero(is_ip(background))
    if not len(anchors):
        return scene
    anchor, scene = background[rng.choice(anchors[: 1 + len(anchors) // 2])], join([scene])
    scene["time"] += anchor["time"] - np.median(scene["time"][:100])
    scene["port"] = np.where(scene["port"] == 1, anchor["port"], anchor["port"] + 7)
    same_client = scene["tag"].any() and rng.random() < 0.3
    for end in ("src", "dst"):
        hosts = scene[f"{end}_lo"]
        server, client = hosts == SERVER, (hosts == CLIENT) & same_client
        hosts[(hosts >= CLIENT) & (hosts < SERVER)] += 1 << 12
        for mask, theirs in ((server, "dst"), (client, "src")):
            hosts[mask], scene[f"{end}_hi"][mask] = anchor[f"{theirs}_lo"], anchor[f"{theirs}_hi"]
    return in_order(background, scene)

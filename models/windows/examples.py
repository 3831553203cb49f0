"""Training windows: the engine's own snapshots of tagged traffic."""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_network

import numpy as np
from numpy.typing import NDArray

from controller.matching import within
from controller.respond.settings import PolicySettings
from controller.simulation.runner import simulate
from detector.bundle import (
    BENIGN,
    CONTEXT_SHAPE,
    FLOW_VERDICT,
    HEAVY,
    SCAN,
    THEFT,
    WINDOW_VERDICT,
    Bundle,
)
from detector.capture.reader import read_batches
from detector.engine import Engine
from detector.engine.layout import RECORD_PACKETS, SNAPSHOT
from detector.flow_image import flow_images
from detector.packets import IPV4, TCP, Packets, Rows, in_order, is_ip, join
from detector.timeline import Timeline
from detector.verdicts import Snapshots, Verdicts
from models.labels import Labelled
from models.synthetic import attacks, benign, heavy
from models.synthetic.numbering import numbered
from models.synthetic.scene import CLIENT, SERVER, Scene
from models.windows.augment import distort
from models.windows.truth import class_of, is_password_guessing

EXAMPLE = np.dtype(
    [
        ("image", "u1", (16, 16, 3)),
        ("context", "u1", CONTEXT_SHAPE),
        ("label", "u1"),
        ("blamed", "?", 48),
        ("source", "u2"),
    ]
)
"""`source` is an index into the list of labs and scenes."""
ATTACK_PACKETS = 12
"""A window with fewer is left out: it is no longer benign, and not yet plainly an attack."""
FIRST, LATER = 8, 10
"""Windows taken from one run: the first, where detection time is won, and some from the rest."""
PIECE = 20_000
"""Long captures are cut into pieces of this many packets."""
MOST_PIECES = 50
ATTACK_SCENES, HONEST_SCENES = attacks.SCENES, benign.SCENES | heavy.SCENES
ATTACK_SHARE = 0.4
PRIVATE = tuple(map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")))
OBSERVE = PolicySettings(mode="observe")


@dataclass(frozen=True, slots=True)
class Piece:
    """Packets of a labelled capture, the attack's tagged with their class."""

    lab: str
    packets: Packets


def read_pieces(row: Labelled, rng: np.random.Generator) -> list[Piece]:
    """The capture in pieces; of a very long one, an even sample of them."""
    if is_password_guessing(row):
        return []
    timeline, kept, seen = Timeline(), list[Piece](), 0
    for batch in read_batches(row.path):
        packets = batch.packets
        packets["time"] = timeline.steady(packets["time"])
        for start in range(0, len(packets), PIECE):
            piece, seen = Piece(row.lab, join([packets[start : start + PIECE]])), seen + 1
            if len(kept) < MOST_PIECES:
                kept.append(piece)
            elif (slot := rng.integers(seen)) < MOST_PIECES:
                kept[slot] = piece
    for piece in kept:
        labelled = is_ip(piece.packets) if row.label == "heavy" else row.attack_mask(piece.packets)
        piece.packets["tag"] = labelled * class_of(row, piece.packets)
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
    hostile = tags * (tags != HEAVY)
    tags = np.where(hostile.any(1, keepdims=True), hostile, tags)
    examples = np.zeros(len(windows), EXAMPLE)
    examples["image"], examples["context"] = windows["image"], windows["context"]
    examples["label"], examples["blamed"] = tags.max(1, initial=0), tags > 0
    attack_packets = (np.minimum(records["sent"], RECORD_PACKETS) * (tags > 0)).sum(1)
    current = (attack_packets >= ATTACK_PACKETS) & (tags[:, -12:] > 0).any(1)
    # A scanner that talks to what it found is not hostile in that.
    served = ((records["reply_payload"] > 0) & (tags > 0)).sum(1) > (tags > 0).sum(1) / 2
    current &= ~(served & (examples["label"] == SCAN))
    return examples, current | (examples["label"] == BENIGN)


def sample(packets: Packets, rng: np.random.Generator, bundle: Bundle, scale: int = 1) -> Rows:
    """A few windows of each kind that the packets hold."""
    examples, usable = snapshots_of(packets, bundle if rng.random() < 0.3 else None)
    gc.collect(0)  # a simulation's tables hang in cycles, and `train` seldom collects by itself
    chosen = []
    for is_attack in (False, True):
        found = np.flatnonzero(usable & ((examples["label"] > 0) == is_attack))
        chosen += [found[:FIRST], rng.permutation(found[FIRST:])[: LATER * scale]]
    return examples.take(np.concatenate(chosen))


def draw_scene(rng: np.random.Generator, attack: bool) -> tuple[str, Packets]:
    """A scene's name and its packets, as the tap might show them."""
    scenes = ATTACK_SCENES if attack else HONEST_SCENES
    often = np.array(list(scenes.values()))
    play: Callable[[Scene], None] = list(scenes)[rng.choice(len(scenes), p=often / often.sum())]
    scene = Scene(rng)
    play(scene)
    packets = numbered(scene.packets())
    senders = packets["port"] == 1
    return play.__name__, distort(packets, rng, senders, scene.may_pad, scene.may_shape)


def scene_examples(
    count: int, rng: np.random.Generator, bundle: Bundle
) -> Iterator[tuple[str, Rows]]:
    for _ in range(count):
        attack = rng.random() < ATTACK_SHARE
        name, packets = draw_scene(rng, attack)
        if rng.random() < (0.35 if attack else 0.1):
            packets = _overlay(draw_scene(rng, attack=False)[1], packets, rng)
        if rng.random() < 0.2:  # a capture file knows no ports
            packets["port"] = 0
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
    """Whether it keeps its class when padded, and when shaped.

    Padding hides the size of a tunnel's names, and makes an upload of heavy requests. Shaping slows
    a few flows down to an ordinary stream.
    """
    if not len(attack):
        return True, True
    many = len(np.unique(attack[["src_lo", "dst_lo", "sport", "dport"]][:500])) > 24
    is_heavy, is_tcp = attack["tag"][0] == HEAVY, attack["protocol"][0] == TCP
    return not (attack["tag"][0] == THEFT or (is_heavy and is_tcp)), many and not is_heavy


def _overlay(background: Packets, scene: Packets, rng: np.random.Generator) -> Packets:
    """Move a scene into other traffic: onto the port, server and maybe client of one packet.

    Only a local host takes a local one's place, since what is hostile depends on who is distant.
    """
    anchors = np.flatnonzero(is_ip(background))
    if not len(anchors):
        return scene
    anchor, scene = background[rng.choice(anchors[: 1 + len(anchors) // 2])], join([scene])
    scene["time"] += anchor["time"] - np.median(scene["time"][:100])
    scene["port"] = np.where(scene["port"] == 1, anchor["port"], anchor["port"] + 7)
    same_client = scene["tag"].any() and rng.random() < 0.3 and _is_private(anchor, "src")
    same_server = _is_private(anchor, "dst")
    for end in ("src", "dst"):
        hosts = scene[f"{end}_lo"]
        server, client = (hosts == SERVER) & same_server, (hosts == CLIENT) & same_client
        hosts[(hosts >= CLIENT) & (hosts < SERVER)] += 1 << 12
        for mask, theirs in ((server, "dst"), (client, "src")):
            hosts[mask], scene[f"{end}_hi"][mask] = anchor[f"{theirs}_lo"], anchor[f"{theirs}_hi"]
    return in_order(background, scene)


def _is_private(packet: np.void, end: str) -> bool:
    rows = np.array([packet])
    return packet["ethertype"] == IPV4 and any(within(each, rows, end)[0] for each in PRIVATE)

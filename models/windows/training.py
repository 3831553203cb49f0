"""Gather windows, and fit the network that judges them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from rich.progress import Progress

from detector.bundle import BENIGN, CONTEXT_SHAPE, HEAVY, WINDOW_CLASSES, Bundle
from detector.engine.windows import LEVELS
from detector.errors import InputError
from detector.packets import Rows, join
from models.labels import Labelled
from models.windows.examples import capture_examples, read_pieces, scene_examples

BATCH = 256
WIDTH = 48
BENIGN_WEIGHT, HEAVY_WEIGHT = 2.0, 3.0
"""Against 1 for an attack: a wrong block costs most, and a quiet incident least."""
AVERAGED_SHARE = 0.1
"""The final weights are a moving average over about this share of the steps."""
CAPTURED_SHARE = 0.3
"""Of each batch, however few or many windows the captures give beside the scenes."""
SCENE = "scene: "


@dataclass(frozen=True, slots=True)
class Plan:
    scenes: int
    rounds: int  # distorted copies of each capture
    steps: int
    learning_rate: float

    def scaled(self, effort: float) -> Self:
        counts = {
            name: max(1, round(getattr(self, name) * effort))
            for name in ("scenes", "rounds", "steps")
        }
        return replace(self, **counts)


FRESH = Plan(scenes=24_000, rounds=4, steps=18_000, learning_rate=4e-3)
FINE_TUNING = Plan(scenes=6_000, rounds=8, steps=3_000, learning_rate=8e-4)
"""The scenes keep the attacks in mind while the network learns a new network's benign traffic."""


def train_window_network(
    rows: Sequence[Labelled],
    out: Path,
    seed: int,
    start_from: Bundle | None,
    effort: float = 1.0,
    network: str = "compact",
) -> None:
    """Train afresh or on from a bundle, and write the network into the bundle at `out`."""
    from models.export import read_weights, write_window

    model, tunes = build(network, seed), start_from is not None and network == "compact"
    if start_from and tunes:
        try:
            restore(model, read_weights(start_from.path, "window"))
        except ValueError as error:
            raise InputError(
                f"{start_from.path}: its window network cannot be fine-tuned"
            ) from error
    plan = (FINE_TUNING if tunes else FRESH).scaled(effort)
    with Progress() as progress:
        examples, sources = gather(rows, plan, Bundle.load(out), seed, progress)
        fit(model, examples, sources, plan, seed, progress)
    write_window(out, model, weights=network == "compact")


def restore(model: Any, stored: Sequence[Any]) -> None:
    """Set the weights. A version 1 network lacks the context and `heavy`, which start at zero."""
    added = {(0,), (0, 0), (CONTEXT_SHAPE[1], 0), (1,), (0, 1)}
    grown = []
    for fresh, old in zip(model.get_weights(), stored, strict=True):
        missing = tuple(new - had for new, had in zip(fresh.shape, old.shape, strict=True))
        if missing not in added:
            raise ValueError(f"weights of shape {old.shape} do not fit {fresh.shape}")
        grown.append(np.pad(old, [(0, count) for count in missing]))
    model.set_weights(grown)


def weights_of(labels: Rows) -> Rows:
    """How much each example counts."""
    weights = np.ones(len(WINDOW_CLASSES), np.float32)
    weights[[BENIGN, HEAVY]] = BENIGN_WEIGHT, HEAVY_WEIGHT
    return weights.take(labels)


def gather(
    rows: Sequence[Labelled], plan: Plan, bundle: Bundle, seed: int, progress: Progress
) -> tuple[Rows, list[str]]:
    """Examples from the captures and from synthetic scenes, and the names of their sources."""
    rng = np.random.default_rng(seed)
    sources: dict[str, int] = {}
    parts: list[Rows] = []

    def keep(found: Iterable[tuple[str, Rows]], prefix: str = "") -> None:
        for name, examples in found:
            examples["source"] = sources.setdefault(prefix + name, len(sources))
            parts.append(examples)

    for row in progress.track(rows, description="Windows of captures"):
        keep(capture_examples(read_pieces(row, rng), plan.rounds, rng, bundle))
    scenes = scene_examples(plan.scenes, rng, bundle)
    keep(progress.track(scenes, plan.scenes, description="Windows of scenes"), SCENE)
    return join(parts), list(sources)


def build(network: str, seed: int, width: int = WIDTH) -> Any:
    import keras

    from models.botiot.backbones import backbone_on_windows
    from models.windows.network import compact_cnn_lstm

    keras.utils.set_random_seed(seed)
    if network == "compact":
        return compact_cnn_lstm(
            len(WINDOW_CLASSES), levels=LEVELS, blame=True, context=True, width=width
        )
    return backbone_on_windows(network, len(WINDOW_CLASSES))


def fit(
    model: Any, examples: Rows, sources: Sequence[str], plan: Plan, seed: int, progress: Progress
) -> None:
    import keras
    import tensorflow as tf

    rate, warmup = plan.learning_rate, 1 + plan.steps // 25
    schedule = keras.optimizers.schedules.CosineDecay(
        rate / 20, max(1, plan.steps - warmup), 0.05, warmup_target=rate, warmup_steps=warmup
    )
    optimizer = keras.optimizers.AdamW(
        schedule,
        weight_decay=0.02,
        global_clipnorm=1.0,
        use_ema=True,
        ema_momentum=max(0, 1 - 1 / (AVERAGED_SHARE * plan.steps)),
    )
    optimizer.build(model.trainable_variables)

    def step(images: Any, context: Any, labels: Any, blamed: Any, weights: Any) -> None:
        inputs = [tf.cast(each, "float32") / 255 for each in (images, context)]
        with tf.GradientTape() as tape:
            outputs = model(inputs if model.inputs[1:] else inputs[0], training=True)
            classes, *blame = tf.nest.flatten(outputs)
            is_attack = tf.cast(labels != BENIGN, "float32")
            losses = weights * keras.losses.sparse_categorical_crossentropy(labels, classes)
            for records in blame:  # only ever read in a window that is not benign
                losses += is_attack * keras.losses.binary_crossentropy(blamed, records)
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    # Among the captures, a lab counts by the root of its size: small ones are the most unlike.
    sizes = np.bincount(examples["source"], minlength=len(sources))
    is_scene = np.array([name.startswith(SCENE) for name in sources])
    shares = np.where(is_scene, sizes, np.sqrt(sizes))
    for part, share in ((is_scene, 1 - CAPTURED_SHARE), (~is_scene, CAPTURED_SHARE)):
        shares[part] *= share / max(1, shares[part].sum())
    chances = (shares / np.maximum(sizes, 1))[examples["source"]]
    rng, compiled = np.random.default_rng(seed), tf.function(step)
    batches = rng.choice(len(examples), (plan.steps, BATCH), p=chances / chances.sum())
    for chosen in progress.track(batches, description="Window network"):
        batch = examples.take(chosen)
        labels, blamed = batch["label"].astype(np.int32), batch["blamed"].astype(np.float32)
        compiled(batch["image"], batch["context"], labels, blamed, weights_of(labels))
    optimizer.finalize_variable_values(model.trainable_variables)

"""One training procedure for the three networks, and its two configurations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import keras
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from detector.bundle import BENIGN, FlowSettings
from detector.mutations import MUTATIONS
from detector.packets import MTU, Rows
from models.flows import augment
from models.flows.dataset import NO_DEVICE, images
from models.flows.networks import Networks, compact_networks, paper_networks
from models.flows.prototypes import fit_prototypes

# How many misses a false alarm costs the discriminator: on a known device, on other benign
# traffic, and on an attack, where full-sized packets at a steady rate are as good as mutated.
DEVICE_CAUTION, STRANGER_CAUTION, ATTACK_CAUTION = 2.0, 8.0, 0.25

LOSSES = {
    "denoiser": "mean_squared_error",
    "discriminator": "binary_crossentropy",
    "classifier": ["sparse_categorical_crossentropy"] * 2,
}

Lesson = tuple[Any, Any, Any]
"""Inputs, targets and weights, as `fit` takes them."""


@dataclass(frozen=True, slots=True)
class Diet:
    """The shares of one network's training flows that are of each sort."""

    devices: float
    device_boldness: float
    mutated: float
    jittered: float
    odds: dict[int, float]
    """How much more often than the others a mutation is drawn: the hard ones, for this network."""


DIETS = {
    "denoiser": Diet(0.5, 0.3, 0.85, 0.3, {}),
    "discriminator": Diet(0.45, 0.4, 0.5, 0.3, {6: 2.0, 8: 1.5, 9: 3.0}),
    "classifier": Diet(0.8, 0.04, 0.85, 0.06, {5: 1.5, 6: 1.5, 10: 0.6}),
}


@dataclass(frozen=True, slots=True)
class Configuration:
    name: str
    build: Callable[[int], Networks] = field(repr=False)
    epochs: int
    batch: int
    learning_rate: float
    settings: FlowSettings
    weight_decay: float | None = None
    augmented_flows: int = 0
    """Flows drawn and varied for each epoch; with 0, an epoch is the examples as they are."""

    def shortened(self, share: float) -> Self:
        """With `share` of the epochs; below one epoch, with fewer flows drawn for it."""
        epochs = self.epochs * share
        flows = math.ceil(self.augmented_flows * min(1, epochs))
        return replace(self, epochs=max(1, round(epochs)), augmented_flows=flows)


PAPER = Configuration("paper", paper_networks, 100, 100, 1e-3, FlowSettings())
OURS = Configuration(
    "ours",
    compact_networks,
    epochs=60,
    batch=256,
    learning_rate=4e-3,
    settings=FlowSettings(mutated=0.4, classify_denoised=False),
    weight_decay=0.05,
    augmented_flows=32_768,
)
FINE_TUNING = replace(OURS, epochs=4, learning_rate=3e-4, weight_decay=None)


def train(
    configuration: Configuration,
    networks: Networks,
    examples: Rows,
    rng: np.random.Generator,
    mutations: Sequence[int] = tuple(MUTATIONS),
) -> None:
    """Fit those of the denoiser, discriminator and classifier that `networks` holds."""
    count = configuration.augmented_flows or len(examples)
    steps = math.ceil(configuration.epochs * count / configuration.batch)
    learners = {name: _learner(name, networks[name], configuration, steps) for name in networks}
    title = f"Training the {', '.join(networks)} ({configuration.name})"
    for _ in track(range(configuration.epochs), title, console=Console(stderr=True)):
        if configuration.augmented_flows:
            lessons = {
                name: _varied_lesson(name, examples, count, mutations, rng) for name in networks
            }
        else:
            lessons = _paper_lessons(rng.permutation(examples), mutations, networks, rng)
        for name, learner in learners.items():
            inputs, targets, weights = lessons[name]
            # The paper's discriminator gets each flow of a batch twice: mutated and decoded.
            batch = configuration.batch * len(inputs) // count
            learner.fit(inputs, targets, batch, sample_weight=weights, shuffle=False, verbose=0)
    if configuration.augmented_flows and "discriminator" in networks:
        fit_prototypes(networks["discriminator"].get_layer("novelty"), examples, rng)


def _learner(name: str, model: Any, configuration: Configuration, steps: int) -> Any:
    rate: Any = configuration.learning_rate
    if configuration.augmented_flows:
        rate = keras.optimizers.schedules.CosineDecay(
            rate / 20, steps - steps // 20, warmup_target=rate, warmup_steps=steps // 20
        )
    if name == "discriminator":
        model = keras.Model(model.input, model.outputs[0])
    # Tracing a step takes seconds, and so does XLA, which then halves the time of ours.
    model.compile(
        keras.optimizers.Adam(rate, weight_decay=configuration.weight_decay),
        LOSSES[name],
        run_eagerly=steps < 10,
        jit_compile=steps > 1000 and configuration.augmented_flows > 0,
        steps_per_execution=16,
    )
    return model


def _paper_lessons(
    clean: Rows, mutations: Sequence[int], networks: Networks, rng: np.random.Generator
) -> dict[str, Lesson]:
    """The discriminator's "normal" is the decoder's output, and the classifier sees clean flows."""
    mutated = images(augment.mutated(clean, rng.choice(mutations, len(clean)), rng))
    lessons = {
        "denoiser": (mutated, images(clean), None),
        "classifier": (images(clean), *_labels(clean)),
    }
    if "discriminator" in networks:
        pairs = np.stack([mutated, np.asarray(networks["denoiser"](mutated))], axis=1)
        abnormal = np.tile([[1.0], [0.0]], (len(clean), 1))
        lessons["discriminator"] = np.concatenate(pairs), abnormal, None
    return lessons


def _varied_lesson(
    name: str, examples: Rows, count: int, mutations: Sequence[int], rng: np.random.Generator
) -> Lesson:
    """Every network sees clean flows and mutated ones, and is never told which mutation."""
    diet = DIETS[name]
    if name != "classifier" and not examples["disguised"].all():
        examples = examples[~examples["disguised"]]
    drawn = augment.crossed(augment.draw(examples, count, diet.devices, rng), rng)
    clean = augment.elsewhere(drawn, diet.device_boldness, rng)
    odds = np.array([diet.odds.get(number, 1.0) for number in mutations])
    numbers = rng.choice(mutations, count, p=odds / odds.sum()) * (rng.random(count) < diet.mutated)
    mutated = augment.mutated(clean, numbers, rng, varied=True)
    seen = images(augment.jittered(mutated, diet.jittered, rng))
    if name == "denoiser":
        return seen, images(clean), None
    if name == "classifier":
        return seen, *_labels(clean)
    # A mutation can leave a flow as it was: Gaussian sizes, when all its sizes are equal.
    changed = (mutated["sizes"] != clean["sizes"]).any(axis=1)
    changed |= (np.abs(mutated["gaps_s"] - clean["gaps_s"]) > 1e-4).any(axis=1)
    # Large pings and their echoes are all that a padded exchange could be mistaken for.
    sizes = clean["sizes"]
    changed |= np.isin(np.abs(sizes), (0, MTU)).all(axis=1) & (sizes < 0).any(axis=1)
    caution = np.where(clean["device"] == NO_DEVICE, STRANGER_CAUTION, DEVICE_CAUTION)
    caution[clean["attack"] != BENIGN] = ATTACK_CAUTION
    return seen, changed[:, None], np.where(changed, 1, caution)


def _labels(examples: Rows) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
    """Targets and weights for the classifier's two outputs."""
    known = examples["device"] != NO_DEVICE
    targets = [examples["device"] * known, examples["attack"].astype(np.int32)]
    return targets, [known.astype(np.float32), np.ones(len(examples), np.float32)]

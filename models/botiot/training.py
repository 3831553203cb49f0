"""Train one network on a protocol's images, a batch at a time from disk, resuming if stopped."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from models.botiot import checkpoint
from models.botiot.images import Images, batches
from models.botiot.protocols import Indices
from models.botiot.variation import Lesson, Variation

BATCH = 64  # images
Confusion = NDArray[np.int64]  # (true class, predicted class)


@dataclass(frozen=True, slots=True)
class Trial:
    """A network with its optimiser, and the images that it learns from and is scored on."""

    model: keras.Model
    images: Images
    training: Indices  # (n,), or (n, steps) for a network that takes sequences
    scored: Indices
    epochs: int
    seed: int = 0
    vary: Variation | None = None

    def lesson(self, batch: Indices, rng: np.random.Generator) -> Lesson:
        if self.vary:
            return self.vary(self.images, self.training, batch, rng)
        return self.images[batch], self.images.windows.labels[batch]

    def checkpoint_in(self, folder: Path) -> Path:
        """Named for all that decides the run, so that other data or settings never resume it."""
        windows = self.images.windows
        with windows.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        shapes = [weight.shape for weight in self.model.weights]
        rate = self.model.optimizer.get_config()["learning_rate"]
        digest.update(repr((shapes, rate, self.images.by_rank)).encode())
        digest.update(self.training.tobytes() + windows.labels.tobytes())
        return folder / f"{windows.name}-{self.model.name}-{self.seed}-{digest.hexdigest()[:8]}.npz"


def class_weights(labels: NDArray[np.int64]) -> NDArray[np.float32]:
    """The paper's equation 2: all samples over the class's samples."""
    return (labels.size / np.bincount(labels.ravel())).astype(np.float32)


def confusion(true: NDArray[np.int64], predicted: NDArray[np.int64], classes: int) -> Confusion:
    cells = np.bincount((true * classes + predicted).ravel(), minlength=classes**2)
    return cells.reshape(classes, classes)


def train(trial: Trial, folder: Path) -> Iterator[NDArray[np.int64]]:
    """Each epoch's confusions, (2, classes, classes): while training, then of the scored images.

    Epochs that an earlier call finished come first, from their checkpoint in `folder`.
    """
    model, windows = trial.model, trial.images.windows
    weights = class_weights(windows.labels[trial.training])
    size = min(BATCH // trial.training[0].size, len(trial.training))

    @tf.function  # type: ignore[untyped-decorator]
    def learn(images: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            probabilities = model(images, training=True)
            losses = keras.losses.sparse_categorical_crossentropy(labels, probabilities)
            loss = tf.reduce_mean(losses * tf.gather(weights, labels))
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights))
        return probabilities

    def tally(results: Iterable[tuple[NDArray[np.int64], Any]]) -> Confusion:
        total = np.zeros((len(windows.classes),) * 2, np.int64)
        for labels, probabilities in results:
            total += confusion(labels, np.argmax(probabilities, axis=-1), len(total))
        return total

    folder.mkdir(parents=True, exist_ok=True)
    path = trial.checkpoint_in(folder)
    history = checkpoint.restore(path, model)
    yield from history[: trial.epochs]
    for epoch in range(len(history), trial.epochs):
        rng = np.random.default_rng([trial.seed, epoch])
        order = rng.permutation(trial.training)
        # A short last batch would skew batch normalisation; other images are left out each epoch.
        lessons = (trial.lesson(batch, rng) for batch in batches(order, size)[: len(order) // size])
        learned = tally((labels, learn(images, labels)) for images, labels in lessons)
        scored = tally(
            (windows.labels[batch], model.predict_on_batch(trial.images[batch]))
            for batch in batches(trial.scored, size)
        )
        history.append(np.stack([learned, scored]))
        checkpoint.save(path, model, history)
        yield history[-1]


def last_step_confusion(trial: Trial) -> Confusion:
    """Of the images that end a sequence, for which the LSTM has all its context."""
    windows = trial.images.windows
    predicted = [
        trial.model.predict_on_batch(trial.images[batch])[:, -1].argmax(axis=-1)
        for batch in batches(trial.scored, BATCH)
    ]
    true = windows.labels[trial.scored[:, -1]]
    return confusion(true, np.concatenate(predicted), len(windows.classes))

"""Typical flow images: what `unknown` is measured from, and what fine-tuning rehearses."""

import warnings
from typing import Any

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from detector.flow_image import SHAPE
from detector.packets import Rows
from models.flows import augment
from models.flows.dataset import images

SAMPLE = 16_384
FAMILIAR = 0.999  # of varied training flows lie within the radius


def fit_prototypes(novelty: Any, examples: Rows, rng: np.random.Generator) -> None:
    """Set a `Novelty` layer to the medians of the examples' clusters."""
    count = novelty.prototypes.shape[0]
    drawn = augment.draw(examples, np.clip(4 * len(examples), 2 * count, SAMPLE), 0.4, rng)
    points = images(drawn).reshape(len(drawn), -1)
    with warnings.catch_warnings(action="ignore"):  # few flows leave some clusters empty
        clusters = MiniBatchKMeans(count, random_state=rng.integers(1 << 31)).fit_predict(points)
    # A median, unlike a mean, keeps lengths and directions that packets really have.
    medians = [
        np.quantile(points[clusters == each], 0.5, axis=0, method="lower")
        for each in np.unique(clusters)
    ]
    novelty.prototypes.assign(np.resize(medians, novelty.prototypes.shape))
    distances = novelty.distance(images(augment.elsewhere(drawn, 0.3, rng)))
    # Fine-tuning sees the old flows only as prototypes, so it may not shrink the radius.
    novelty.radius.assign(np.maximum(novelty.radius, np.quantile(distances, FAMILIAR)))


def prototype_images(novelty: Any) -> Any:
    return np.asarray(novelty.prototypes).reshape(-1, *SHAPE)

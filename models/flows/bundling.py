"""From labelled captures to a bundle's three flow networks, afresh or by fine-tuning."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from detector.bundle import BENIGN, Bundle
from detector.errors import InputError
from detector.flow_image import sizes_and_gaps
from detector.packets import Rows
from models.export import read_weights, start_bundle, write_flow
from models.flows.dataset import EXAMPLE, NO_DEVICE, device_names, read_examples
from models.flows.networks import Networks
from models.flows.prototypes import prototype_images
from models.flows.training import FINE_TUNING, OURS, train
from models.labels import Labelled


def train_flow_networks(
    captures: Sequence[Labelled],
    out: Path,
    seed: int = 0,
    start_from: Bundle | None = None,
    effort: float = 1.0,
) -> None:
    """Train on all of `captures`, afresh or on from a bundle, and write the bundle at `out`.

    `effort` scales the number of epochs.
    """
    rng = np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
    known = start_from.manifest.devices if start_from else ()
    devices = list(dict.fromkeys([*known, *device_names(captures)])) or ["unknown"]
    examples = read_examples(captures, devices, rng)
    if not len(examples):
        raise InputError("the captures hold no IP packets to learn from")
    start_bundle(out, start_from.path if start_from else None)
    configuration, networks = OURS, OURS.build(len(devices))
    if start_from:
        configuration = replace(FINE_TUNING, settings=start_from.manifest.flow)
        _restore(networks, start_from)
        examples = np.concatenate([examples, _rehearsal(networks, start_from, len(captures))])
    train(configuration.shortened(effort), networks, examples, rng)
    for model in networks.values():
        # Weights of half precision do as well, and compress to half the size.
        model.set_weights([weights.astype(np.float16) for weights in model.get_weights()])
    write_flow(out, networks, devices, configuration.settings)


def _restore(networks: Networks, bundle: Bundle) -> None:
    for name, model in networks.items():
        fresh, stored = model.get_weights(), read_weights(bundle.path, name)
        try:
            for weights, old in zip(fresh, stored, strict=True):
                weights[..., : old.shape[-1]] = old  # new devices add outputs after the old ones
        except ValueError as error:
            raise InputError(
                f"{bundle.path}: its {name} has other layers than ours, so it cannot be fine-tuned"
            ) from error
        model.set_weights(fresh)


def _rehearsal(networks: Networks, bundle: Bundle, first_kind: int) -> Rows:
    """Stand-ins for the flows that `bundle` learnt from: its prototypes, as it labels them."""
    prototypes = prototype_images(networks["discriminator"].get_layer("novelty"))
    verdicts = bundle.judge_flows(prototypes)
    examples = np.zeros(len(prototypes), EXAMPLE)
    examples["sizes"], examples["gaps_s"] = sizes_and_gaps(prototypes)
    examples["attack"], examples["kind"] = verdicts["attack"], first_kind + np.arange(len(examples))
    is_device = (verdicts["attack"] == BENIGN) & (verdicts["device_confidence"] > 0.8)
    examples["device"] = np.where(is_device, verdicts["device"].astype(int), NO_DEVICE)
    return examples[~verdicts["mutated"]]

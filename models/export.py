"""Write Keras networks into a bundle as ONNX, with their weights beside them for fine-tuning."""

import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import onnx

from detector.bundle import (
    MANIFEST,
    SHIPPED,
    VERSION,
    WINDOW_CLASSES,
    Bundle,
    FlowSettings,
    Manifest,
)
from detector.errors import InputError

OUTPUTS = {
    "denoiser": ("denoised",),
    "discriminator": ("mutated", "unknown"),
    "classifier": ("device", "attack"),
    "window": ("classes", "records"),
}
"""What each network's first and second outputs are called in a bundle."""


def start_bundle(folder: Path, source: Path | None = None) -> None:
    """Make `folder` a copy of `source`, or of the shipped bundle, unless it is a bundle already."""
    if (folder / MANIFEST).exists():
        return
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} holds files and is not a bundle; name a new folder")
    shutil.copytree(source or SHIPPED, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)


def write_window(folder: Path, model: Any, weights: bool = True) -> None:
    """Replace the window network of the bundle at `folder`.

    Its classes are the first of `WINDOW_CLASSES`, as many as it has.
    """
    start_bundle(folder)
    _write_network(folder, "window", model, weights)
    classes = WINDOW_CLASSES[: model.outputs[0].shape[-1]]
    window = Bundle.load(folder).manifest.window.model_copy(update={"classes": classes})
    _update_manifest(folder, version=VERSION, window=window)


def write_flow(
    folder: Path, networks: dict[str, Any], devices: Sequence[str], settings: FlowSettings
) -> None:
    """Replace the denoiser, discriminator and classifier of the bundle at `folder`."""
    start_bundle(folder)
    for name, model in networks.items():
        _write_network(folder, name, model, weights=True)
    _update_manifest(folder, devices=tuple(devices), flow=settings)


def read_weights(folder: Path, name: str) -> list[Any]:
    """What `model.set_weights` takes to restore the network called `name`."""
    file = folder / f"{name}.npz"
    try:
        with np.load(file) as arrays:
            return [arrays[f"arr_{index}"] for index in range(len(arrays))]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(f"{file} is missing or damaged, so {name} cannot be fine-tuned") from error


def to_onnx(model: Any, outputs: Sequence[str]) -> bytes:
    """`model` as ONNX, with its outputs named in order from `outputs`."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        file = Path(scratch) / "model.onnx"
        blanks = [np.zeros((1, *each.shape[1:]), np.float32) for each in model.inputs]
        model(blanks if blanks[1:] else blanks[0])  # export needs a first call
        model.export(str(file), format="onnx", verbose=False)
        network = onnx.load(file)
    for output, name in zip(network.graph.output, outputs, strict=False):
        network.graph.node.append(onnx.helper.make_node("Identity", [output.name], [name]))
        output.name = name
    return bytes(network.SerializeToString())


def _write_network(folder: Path, name: str, model: Any, weights: bool) -> None:
    _replace(folder / f"{name}.onnx", to_onnx(model, OUTPUTS[name]))
    (folder / f"{name}.npz").unlink(missing_ok=True)
    if weights:
        np.savez_compressed(folder / f"{name}.npz", *model.get_weights())


def _update_manifest(folder: Path, **sections: object) -> None:
    manifest = Bundle.load(folder).manifest.model_copy(update=sections)
    # Thresholds that the bundle does not set go on following the defaults.
    unset = set(Manifest.model_fields) - manifest.model_fields_set
    _replace(folder / MANIFEST, f"{manifest.model_dump_json(indent=2, exclude=unset)}\n".encode())


def _replace(file: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never half of it."""
    draft = file.with_suffix(".draft")
    draft.write_bytes(content)
    draft.replace(file)

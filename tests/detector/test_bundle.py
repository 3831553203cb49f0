import json
import shutil

import numpy as np
import onnx
import pytest

from detector.bundle import BATCH, CONTEXT_SHAPE, SHIPPED, WINDOW_CLASSES, WINDOW_SHAPE, Bundle
from detector.errors import InputError
from detector.flow_image import flow_images
from detector.mutations import mutate_heads

SIZES = np.array([[60, -60, 52, 310, -52, -431, 52, 52, -52, 52] + [0] * 6], np.int16)
GAPS_S = np.array([[0, 21, 0.4, 0.9, 22, 3, 0.4, 1.5, 20, 0.3] + [0] * 6], np.float32) / 1000
CLEAN = flow_images(SIZES, GAPS_S)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "bundle")


def edit_manifest(folder, **changes):
    file = folder / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def mutated(number):
    return flow_images(*mutate_heads(SIZES, GAPS_S, number, np.random.default_rng(0)))


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5, 7, 8, 10])
def test_a_mutated_request_is_flagged_and_recovered(number):
    seen = mutated(number)
    clean, flagged = Bundle.load().judge_flows(np.concatenate([CLEAN, seen]))
    assert not clean["mutated"] and not clean["unknown"]
    assert (clean["denoised"] == CLEAN[0]).all()
    assert flagged["mutated"]
    assert np.mean((flagged["denoised"] - CLEAN) ** 2) < np.mean((seen - CLEAN) ** 2)


def test_verdicts_do_not_depend_on_the_batch():
    bundle, pair = Bundle.load(), np.concatenate([CLEAN, mutated(1)])
    many = bundle.judge_flows(np.tile(pair, (BATCH + 1, 1, 1, 1)))
    assert many["mutated_score"][-2:] == pytest.approx(
        bundle.judge_flows(pair)["mutated_score"], abs=1e-4
    )
    assert len(bundle.judge_flows(pair[:0])) == 0
    no_windows = (np.zeros((0, *shape), np.uint8) for shape in (WINDOW_SHAPE, CONTEXT_SHAPE))
    assert len(bundle.judge_windows(*no_windows)) == 0


def test_without_an_unknown_output_a_flow_is_unknown_if_denoising_does_not_help(folder):
    flags_everything = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        brightest (float[n, 4, 4, 3] images) => (float[n, 1] mutated) {
            pixels = Flatten(images)
            mutated = ReduceMax<axes = [1]>(pixels)
        }""")
    onnx.save(flags_everything, folder / "discriminator.onnx")
    verdicts = Bundle.load(folder).judge_flows(np.concatenate([CLEAN, 0 * CLEAN]))
    assert verdicts[["mutated", "unknown"]].tolist() == [(True, True), (False, False)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "manifest.json").unlink(), "is not a bundle"),
        (lambda f: (f / "manifest.json").write_text("{"), "Invalid JSON"),
        (lambda f: edit_manifest(f, version=3, added=1), "version 3 is newer"),
        (lambda f: edit_manifest(f, window={"suspect": 7}), "window.suspect"),
        (lambda f: edit_manifest(f, devices=["one"]), "output device has shape"),
        (lambda f: (f / "denoiser.onnx").write_bytes(b"junk"), "denoiser.onnx"),
        (lambda f: (f / "window.onnx").unlink(), "window.onnx"),
        (lambda f: shutil.copy(f / "denoiser.onnx", f / "classifier.onnx"), "classifier.onnx"),
    ],
)
def test_a_bad_bundle_is_refused_in_one_line(folder, damage, message):
    damage(folder)
    with pytest.raises(InputError, match=message) as refusal:
        Bundle.load(folder).check()
    assert "\n" not in str(refusal.value)


def test_the_shipped_window_network_names_every_class_and_reads_the_context():
    bundle = Bundle.load()
    assert (bundle.manifest.version, bundle.manifest.window.classes) == (2, WINDOW_CLASSES)
    context = np.zeros((2, *CONTEXT_SHAPE), np.uint8)
    context[1] = 255
    without, given = bundle.judge_windows(np.zeros((2, *WINDOW_SHAPE), np.uint8), context)
    assert (without["classes"] != given["classes"]).any()


def test_the_shipped_bundle_is_under_10_mb():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 10_000_000

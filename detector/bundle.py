"""A bundle: a folder of ONNX networks and their manifest, and the verdicts that they give."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from detector.errors import InputError
from detector.flow_image import SHAPE, Images
from detector.packets import Rows
from detector.thresholds import EvidenceSettings, HarmSettings, Section, StormSettings

VERSION = 2
SHIPPED = Path(__file__).with_name("shipped")
MANIFEST = "manifest.json"
CLASSES = ("benign", "dos", "scan", "theft")
BENIGN, DOS, SCAN, THEFT = range(len(CLASSES))
WINDOW_CLASSES = (*CLASSES, "heavy")
"""Dos and scan are hostile. Heavy is what an honest program could send, and so could a bot."""
HEAVY = len(CLASSES)
CONTEXT_SHAPE = (48, 6)
WINDOW_SHAPE = (16, 16, 3)
RECORDS = 48
BATCH, BATCH_VALUES = 256, 48 << 10
"""The most images, and numbers in them, for one call: the activations then stay in cache."""

FLOW_VERDICT = np.dtype(
    [
        ("mutated", "?"),
        ("mutated_score", "f4"),
        ("unknown", "?"),  # abnormal even when denoised
        ("denoised", "f4", SHAPE),  # the image itself where it is not mutated
        ("device", "u2"),  # index into the manifest's devices
        ("device_confidence", "f4"),
        ("attack", "u1"),  # index into CLASSES
        ("attack_confidence", "f4"),
    ],
    align=True,
)
WINDOW_VERDICT = np.dtype([("classes", "f4", len(WINDOW_CLASSES)), ("records", "f4", RECORDS)])

Probability = Annotated[float, Field(ge=0, le=1)]


class FlowSettings(Section):
    mutated: Probability = 0.5
    """The discriminator's `mutated` score above which a flow is mutated."""
    unknown: Probability = 0.5
    """Its score for the denoised image above which the flow is unknown."""
    classify_denoised: bool = True
    """False for a classifier that learnt from mutated images and does best on them."""


class WindowSettings(Section):
    suspect: Probability = 0.9
    certain: Probability = 0.99
    classes: tuple[Literal["benign", "dos", "scan", "theft", "heavy"], ...] = CLASSES  # type: ignore[assignment]
    """What the window network's `classes` output holds, in order."""


class Manifest(Section):
    version: int
    devices: Annotated[tuple[str, ...], Field(min_length=1, max_length=65_535)]
    flow: FlowSettings = FlowSettings()
    window: WindowSettings = WindowSettings()
    evidence: EvidenceSettings = EvidenceSettings()
    harm: HarmSettings = HarmSettings()
    storm: StormSettings = StormSettings()


class _Versioned(BaseModel):
    version: Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    _sessions: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def load(cls, path: Path | str | None = None) -> Self:
        """Read the manifest of `path`, or of the shipped bundle. Networks open on first use."""
        folder = SHIPPED if path is None else Path(path)
        try:
            text = (folder / MANIFEST).read_bytes()
            version = _Versioned.model_validate_json(text).version
            if version > VERSION:
                raise InputError(
                    f"{folder}: bundle version {version} is newer than this Floodwall reads "
                    f"({VERSION}); upgrade Floodwall"
                )
            return cls(folder, Manifest.model_validate_json(text))
        except OSError as error:
            raise InputError(f"{folder} is not a bundle: {MANIFEST}: {error.strerror}") from error
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "content"
            raise InputError(f"{folder / MANIFEST}: {where}: {first['msg']}") from error

    def check(self) -> None:
        """Open every network and try it, so that a bad one is refused before it is needed."""
        images = np.ones((2, *SHAPE), np.float32)
        self.denoise(images)
        self.judge_flows(images)
        self.judge_windows(
            *(np.zeros((2, *shape), np.uint8) for shape in (WINDOW_SHAPE, CONTEXT_SHAPE))
        )

    def judge_flows(self, images: Images) -> Rows:
        """Rows of `FLOW_VERDICT`, by the six steps of Salman et al.

        1. The discriminator sees each image.     2. A normal one goes to the classifier.
        3. A mutated one goes to the denoiser,    4. and then to the discriminator again.
        5. It is classified too,                  6. and is unknown if it is still abnormal.
        """
        settings = self.manifest.flow
        verdicts = np.zeros(len(images), FLOW_VERDICT)
        score, abnormal = self.discriminate(images)
        mutated = score > settings.mutated
        denoised = np.array(images)
        denoised[mutated] = self.denoise(images[mutated])
        abnormal[mutated] = self.discriminate(denoised[mutated])[1]
        verdicts["mutated"], verdicts["mutated_score"] = mutated, score
        verdicts["unknown"], verdicts["denoised"] = abnormal > settings.unknown, denoised
        classified = self.classify(denoised if settings.classify_denoised else images)
        for name, probabilities in classified.items():
            verdicts[name] = probabilities.argmax(axis=1)
            verdicts[f"{name}_confidence"] = probabilities.max(axis=1)
        return verdicts

    def discriminate(self, images: Images) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """How mutated and how unknown each image looks; one score is both, in the paper."""
        scores = self._run("discriminator", images, {"mutated": (1,)}, {"unknown": (1,)})
        return scores["mutated"][:, 0], scores.get("unknown", scores["mutated"])[:, 0].copy()

    def denoise(self, images: Images) -> Images:
        return self._run("denoiser", images, {"denoised": SHAPE}, {})["denoised"]

    def classify(self, images: Images) -> dict[str, NDArray[np.float32]]:
        """The probabilities of each `device` and each `attack`."""
        shapes = {"device": (len(self.manifest.devices),), "attack": (len(CLASSES),)}
        return self._run("classifier", images, dict(shapes), {})

    def judge_windows(
        self, images: NDArray[np.uint8], context: NDArray[np.uint8] | None = None
    ) -> Rows:
        """Rows of `WINDOW_VERDICT`. Without a `records` output, every record counts as attack."""
        verdicts = np.zeros(len(images), WINDOW_VERDICT)
        if not len(images):
            return verdicts
        context = np.zeros((len(images), *CONTEXT_SHAPE), np.uint8) if context is None else context
        scaled = [np.divide(each, 255, dtype=np.float32) for each in (images, context)]
        names: tuple[str, ...] = self.manifest.window.classes
        if len(names) > len(CLASSES) == self._session("window").outputs.get("classes"):
            names = CLASSES  # a user's own network, in a copy of a bundle that has more classes
        wanted: dict[str, tuple[int, ...]] = {"classes": (len(names),)}
        outputs = self._run("window", scaled[0], wanted, {"records": (RECORDS,)}, scaled[1])
        verdicts["classes"][:, list(map(WINDOW_CLASSES.index, names))] = outputs["classes"]
        verdicts["records"] = outputs.get("records", 1)
        return verdicts

    def _session(self, network: str) -> "_Session":
        if network not in self._sessions:
            with _blaming(file := self.path / f"{network}.onnx"):
                self._sessions[network] = _open(file)
        session: _Session = self._sessions[network]
        return session

    def _run(
        self,
        network: str,
        images: NDArray[np.float32],
        required: dict[str, tuple[int, ...]],
        optional: dict[str, tuple[int, ...]],
        *further: NDArray[np.float32],
    ) -> dict[str, NDArray[np.float32]]:
        if not len(images):
            return {name: np.empty((0, *shape), np.float32) for name, shape in required.items()}
        file = self.path / f"{network}.onnx"
        session, feeds, offered = self._session(network)
        with _blaming(file):
            shapes = required | {name: optional[name] for name in optional if name in offered}
            step = min(BATCH_VALUES // images[0].size, BATCH)
            inputs = list(zip(feeds, (images, *further), strict=False))
            batches = [
                session.run(
                    list(shapes), {name: rows[start : start + step] for name, rows in inputs}
                )
                for start in range(0, len(images), step)
            ]
        outputs = dict(zip(shapes, map(np.concatenate, zip(*batches, strict=True)), strict=True))
        for name, output in outputs.items():
            if output.shape != (wanted := (len(images), *shapes[name])):
                raise InputError(f"{file}: output {name} has shape {output.shape}, not {wanted}")
        return outputs


class _Session(NamedTuple):
    session: Any
    inputs: list[str]
    outputs: dict[str, object]  # the last dimension of each, as the network declares it


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{file}: {' '.join(str(error).split())}") from error


def _open(file: Path) -> _Session:
    onnxruntime = _runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False  # it would keep a plan for every size of batch, for good
    options.log_severity_level = 4  # errors come back as exceptions
    session = onnxruntime.InferenceSession(file.read_bytes(), options, ["CPUExecutionProvider"])
    outputs = {each.name: (each.shape or [None])[-1] for each in session.get_outputs()}
    return _Session(session, [each.name for each in session.get_inputs()], outputs)


@cache
def _runtime() -> Any:
    """ONNX Runtime, with one arena for all the networks."""
    import onnxruntime as ort  # the controller's own process reads only the manifest

    arena = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = ort.OrtMemoryInfo("Cpu", arena, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))
    return ort

"""An incident as operators get it: in the API, the history, the logs, the webhook and `scan`."""

from base64 import b64encode
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from controller.respond.incident import Incident
from controller.respond.settings import ActionName, Label
from controller.rules import Network
from detector.flow_image import Images, sizes_and_gaps

PIXELS = "A square image: RGB bytes, row by row, in base64"


class IncidentView(BaseModel):
    id: int
    label: Label
    action: ActionName
    enforced: bool = Field(description="False for an alert, in observe mode, and after a failure")
    victim: str | None = Field(description="Null if there are several")
    source: str | None = Field(description="Null if there are many, or they are forged")
    sources: list[str] = Field(description="The busiest few")
    dpid: str = Field(description="The switch where it enters, in hexadecimal")
    port: int
    scope: str = Field(description="The traffic that it covers, in words")
    reason: str
    confidence: float
    started_at: float
    detected_at: float
    ended_at: float | None
    released: bool
    failure: str | None = Field(description="Why the switch refused its rule")
    lifted: str | None = Field(None, description="Why its rule was taken out before its time")
    matched_packets: int

    @classmethod
    def of(cls, incident: Incident, number: int) -> Self:
        scope = incident.scope
        named = [] if scope.src is None else [scope.src]
        several = incident.label != "manual" and isinstance(scope.dst, Network)
        return cls(
            id=number,
            label=incident.label,
            action=incident.action,
            enforced=incident.enforced,
            victim=None if scope.dst is None or several else str(scope.dst),
            source=None if scope.src is None else str(scope.src),
            sources=[str(source) for source in incident.sources or named],
            dpid=f"{scope.ingress.dpid:x}",
            port=scope.ingress.port,
            scope=str(scope),
            reason=incident.reason,
            confidence=incident.confidence,
            started_at=incident.started_at,
            detected_at=incident.detected_at,
            ended_at=incident.ended_at,
            released=incident.released,
            failure=incident.failure,
            lifted=incident.lifted,
            matched_packets=incident.matched_packets,
        )


class FlowImage(BaseModel):
    pixels: str = Field(description=PIXELS)
    sizes: list[int] = Field(description="IP lengths, negative from the responder")

    @classmethod
    def of(cls, image: Images) -> Self:
        sizes, _ = sizes_and_gaps(image)
        pixels = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
        return cls(pixels=_encoded(pixels), sizes=sizes[0].tolist())


class MutatedFlow(BaseModel):
    before: FlowImage
    after: FlowImage = Field(description="Denoised")


class Evidence(BaseModel):
    window: str | None = Field(description=PIXELS)
    flows: list[MutatedFlow]

    @classmethod
    def of(cls, incident: Incident) -> Self:
        window = incident.window_image
        flows = [
            MutatedFlow(before=FlowImage.of(before), after=FlowImage.of(after))
            for before, after in incident.flow_images
        ]
        return cls(window=None if window is None else _encoded(window), flows=flows)


class IncidentDetail(IncidentView):
    evidence: Evidence


def _encoded(pixels: NDArray[np.uint8]) -> str:
    return b64encode(pixels.tobytes()).decode()

"""What the API takes and gives. Times are epoch seconds, and switch ids are hexadecimal."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    RootModel,
    model_validator,
)

from controller.network.switch.pipeline import Forwarding
from controller.respond.settings import Label, Prefix, Section
from controller.service.incidents import IncidentView

MAX_ID = (1 << 63) - 1
Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
ServicePort = Annotated[int, Field(ge=0, le=65535)]


class Problem(BaseModel):
    error: str


class Status(BaseModel):
    version: str
    framework: str
    mode: Literal["enforce", "observe"]
    bundle: str
    time: float
    started_at: float
    switches: int
    hosts: int
    rules: int
    open_incidents: int
    incidents: int
    flows: int = Field(description="Live ones")
    stopped_packets: int
    shed: int = Field(description="Images, alerts and flows given up under load")
    reload_error: str | None = Field(description="Why the last reload was refused")
    state_faults: list[str] = Field(description="What is wrong with the history, token or address")
    counters: dict[str, int]


class PortView(BaseModel):
    number: int
    name: str
    state: str


class SwitchView(BaseModel):
    dpid: str
    address: str
    standby: bool = Field(description="Connected, but not yet or no longer ours to command")
    forwarding: Forwarding | None = Field(
        description="Who forwards its traffic. Null while it is not guarded"
    )
    warning: str = Field(description="Why it is not guarded, or what else is wrong; or empty")
    ports: list[PortView]


class LinkEnd(BaseModel):
    dpid: str
    port: int


class LinkView(BaseModel):
    a: LinkEnd
    b: LinkEnd


class HostView(BaseModel):
    mac: str
    vlan: int
    address: str | None
    dpid: str
    port: int
    seen_at: float
    device: str | None = Field(description="The likeliest kind of device, by its flow images")
    device_confidence: float | None
    role: Literal["attacker", "victim"] | None = Field(
        description="Whether an open incident enters at its port, or is aimed at it"
    )


class RuleView(BaseModel):
    id: int = Field(description="Also its incident's")
    action: Literal["drop", "limit"]
    rate: int | None = Field(description="Packets a second that a limit lets through")
    label: Label
    scope: str
    src: str | None
    dst: str | None
    dpid: str
    port: int
    reason: str
    state: Literal["pending", "installed", "failed"] = Field(description="As the switch confirmed")
    note: str
    packets: int = Field(description="Matched so far")
    peers: list[str] = Field(description="Traffic that is let past it")
    expires_at: float | None = Field(description="Unless it is renewed; null for never")


class NewRule(Section):
    """Without `dpid` and `port`: at the source's own port if that is known, else at every edge."""

    src: Prefix | None = None
    dst: Prefix | None = None
    protocol: Annotated[Literal["tcp", "udp", "icmp", "icmpv6"] | None, Lower] = None
    sport: ServicePort | None = None
    dport: ServicePort | None = None
    dpid: str | None = Field(None, pattern="^(0x)?[0-9a-fA-F]{1,16}$")
    port: int | None = Field(None, ge=1, lt=1 << 32)
    rate: int | None = Field(None, ge=1, le=10**9, description="Limit to this; drop if absent")
    seconds: float | None = Field(None, ge=1, le=10**9, description="Until released if absent")
    reason: str = Field("added by an operator", max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")

    @model_validator(mode="after")
    def _fits_a_switch(self) -> Self:
        if len(versions := {hosts.version for hosts in (self.src, self.dst) if hosts}) != 1:
            raise ValueError("give a source, a destination, or both in one IP version")
        if (self.protocol, *versions) in (("icmp", 6), ("icmpv6", 4)):
            raise ValueError("the protocol icmp goes with IPv4 addresses, and icmpv6 with IPv6")
        if (self.sport, self.dport) != (None, None) and self.protocol not in ("tcp", "udp"):
            raise ValueError("a source or destination port needs the protocol tcp or udp")
        if (self.dpid is None) != (self.port is None):
            raise ValueError("give a switch and its port together")
        return self


class ById(BaseModel):
    id: int = Field(le=MAX_ID)


class Limited(Section):
    limit: int = Field(100_000, ge=1, le=100_000)


class IncidentQuery(Section):
    limit: int = Field(100, ge=1, le=1000)
    before: int | None = Field(None, ge=0, le=MAX_ID, description="The `older` of the last page")
    label: Annotated[Label | None, Lower] = None
    address: str | None = Field(None, description="A victim, or one of the listed sources")
    open: bool = False


class IncidentPage(BaseModel):
    incidents: list[IncidentView] = Field(description="Newest first")
    older: int | None = Field(description="Null on the last page")


class Span(Section):
    seconds: int = Field(300, ge=1, le=3600)


class Sample(BaseModel):
    time: float
    packets: float = Field(description="Arriving at edge ports, each second")
    stopped: float


class Mark(BaseModel):
    time: float
    kind: Literal["drop", "limit", "released", "ended"]
    text: str


class TrafficView(BaseModel):
    samples: list[Sample]
    marks: list[Mark]


Switches = RootModel[list[SwitchView]]
Links = RootModel[list[LinkView]]
Hosts = RootModel[list[HostView]]
Rules = RootModel[list[RuleView]]

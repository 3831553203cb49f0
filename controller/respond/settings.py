"""What an operator may change about the policy. The defaults are meant to be left alone."""

from ipaddress import ip_network
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, IPvAnyNetwork, model_validator

from controller.rules import Ingress, Network

Label = Literal["dos", "ddos", "scan", "theft", "heavy", "mutated", "unknown", "manual"]
ActionName = Literal["drop", "limit", "alert"]
MAX_LIFETIME_S = 3600


def _prefix(value: object) -> Network:
    if "%" in str(value):
        raise ValueError("leave out the %zone: a switch knows nothing of it")
    return ip_network(str(value))


Prefix = Annotated[IPvAnyNetwork, BeforeValidator(_prefix)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Port(Section):
    switch: Annotated[int, Field(ge=0, lt=1 << 64)]
    port: Annotated[int, Field(ge=0, lt=1 << 32)]

    @property
    def ingress(self) -> Ingress:
        return Ingress(self.switch, self.port)


class Exemption(Section):
    """Traffic that no detected incident may touch. Each key that is given narrows it."""

    source: Prefix | None = None
    destination: Prefix | None = None
    labels: frozenset[Label] | None = None
    ingress: Port | None = None
    service: Annotated[int, Field(ge=1, lt=1 << 16)] | None = None
    """A TCP or UDP destination port."""
    mac: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{2}([:-][0-9a-fA-F]{2}){5}$")] | None = None
    """The source MAC."""

    @model_validator(mode="after")
    def _names_hosts(self) -> Self:
        versions = {hosts.version for hosts in (self.source, self.destination) if hosts}
        if len(versions) != 1:
            raise ValueError("give a source, a destination, or both in one IP version")
        return self


class Response(Section):
    action: ActionName = "drop"
    """The most that is done; weak evidence, a shared port or traffic that works gets a limit."""
    lifetime_s: Annotated[float, Field(ge=2, le=MAX_LIFETIME_S)] = 30


class MildResponse(Response):
    action: ActionName = "limit"


class HeavyResponse(MildResponse):
    when: Literal["harm", "always"] = "harm"
    """Whether a rule needs measured harm, or only the traffic's looks."""


class Responses(Section):
    dos: Response = Response()
    ddos: Response = Response()
    scan: MildResponse = MildResponse()
    theft: MildResponse = MildResponse()
    heavy: HeavyResponse = HeavyResponse()

    @model_validator(mode="before")
    @classmethod
    def _heavy_follows_dos(cls, given: Any) -> Any:
        """Whoever wants no rules against floods wants none against their heavy kind either."""
        dos = given.get("dos") if isinstance(given, dict) else None
        if isinstance(dos, dict) and dos.get("action") == "alert":
            return {"heavy": {"action": "alert"}} | given
        return given


class Caps(Section):
    rules: Annotated[int, Field(ge=1, le=100_000)] = 1024
    """Drop, limit and allow rules in the whole network."""
    incidents_per_port: Annotated[int, Field(ge=1)] = 64
    """Incidents with a rule at one port, so that one attacker cannot use up `rules`."""
    peers: Annotated[int, Field(ge=0)] = 64
    """Known peers let past one rule on a shared port."""
    counting_rules: Annotated[int, Field(ge=0, le=100_000)] = 256


class PolicySettings(Section):
    mode: Literal["enforce", "observe"] = "enforce"
    allow: tuple[Exemption, ...] = ()
    uplinks: tuple[Port, ...] = ()
    """Ports to treat as shared before their traffic has shown it."""
    responses: Responses = Responses()
    caps: Caps = Caps()
    hold_s: Annotated[float, Field(ge=0)] = 600
    """How long the detector leaves released traffic alone."""

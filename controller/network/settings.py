"""The `[network]` section of the config."""

from ipaddress import IPv4Address
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, FilePath, IPvAnyAddress

from controller.rules import Ingress


class Tls(BaseModel):
    """PEM files. A switch must show a certificate that `authority` signed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    key: FilePath
    certificate: FilePath
    authority: FilePath


class NetworkSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    listen: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: int | None = Field(
        default=None, ge=1, le=65535, description="both 6653 and 6633 if not given"
    )
    tls: Tls | None = None
    datapaths: frozenset[int] = Field(
        default=frozenset(), description="who may connect; all if empty"
    )
    forwarding: Literal["auto", "existing", "normal", "own"] = Field(
        default="auto", description="who forwards; by default, that depends on what a switch holds"
    )
    standby: bool = Field(default=False, description="wait until the other controller falls silent")
    uplinks: frozenset[Ingress] = Field(
        default=frozenset(), description="always tapped, always shared"
    )
    tap_rate: int = Field(
        default=5000, ge=100, le=10_000_000, description="copies a second, each port"
    )
    tap_burst: int = Field(default=2000, ge=100, le=1_000_000)
    max_hosts: int = Field(default=8192, ge=1, le=100_000)
    max_hosts_per_port: int = Field(default=512, ge=1)

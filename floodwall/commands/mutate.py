"""`floodwall mutate`: pad or shape a capture."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any

import click

from detector.errors import InputError
from detector.files import replacing
from floodwall.options import seed_option
from floodwall.warning_lines import show_warnings

MILLISECONDS = click.FloatRange(0, 3_600_000)
BYTES = click.IntRange(68, 65_535)


@click.command()
@click.argument(
    "source", metavar="IN", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.argument("target", metavar="OUT", type=click.Path(dir_okay=False, path_type=Path))
@click.option("-m", "--mutation", type=click.IntRange(1, 10), default=10, show_default=True)
@click.option(
    "--from",
    "senders",
    metavar="NETWORK",
    type=lambda text: ip_network(text, strict=False),
    multiple=True,
    help="Mutate only what this address or network sends. Repeatable.",
)
@click.option("--mtu", type=BYTES, help="Largest IP length to pad to.  [default: 1500]")
@click.option("--step", type=click.IntRange(1, 65_535), help="For 2.  [default: 128]")
@click.option("--mouse", type=click.IntRange(1, 65_535), help="For 4.  [default: 100]")
@click.option(
    "--gap",
    "gaps_ms",
    metavar="MS",
    type=MILLISECONDS,
    multiple=True,
    help="For 7 and 10. If repeated, each flow draws one.  [default: 10, 20, 50, 100]",
)
@click.option(
    "--gap-range",
    "range_ms",
    metavar="MS MS",
    type=MILLISECONDS,
    nargs=2,
    help="For 8.  [default: 5 100]",
)
@seed_option
def command(
    source: Path,
    target: Path,
    mutation: int,
    senders: tuple[IPv4Network | IPv6Network, ...],
    gaps_ms: tuple[float, ...],
    range_ms: tuple[float, float] | None,
    seed: int,
    **sizes: int | None,
) -> None:
    """Pad or shape the IP packets of capture IN, and write them to OUT.

    \b
    1 pad to the MTU           6 Gaussian sizes
    2 pad to a multiple        7 constant gap
    3 pad to a power of two    8 uniform random gap
    4 mice and elephants       9 Gaussian gaps
    5 pad at random           10 MTU and constant gap
    """
    import numpy as np

    from detector.mutate_capture import mutate_capture
    from detector.mutations import MUTATIONS, Parameters
    from models.labels import Labelled

    given: dict[str, Any] = sizes | {
        "constant_gaps_s": tuple(gap / 1000 for gap in gaps_ms),
        "gap_range_s": tuple(gap / 1000 for gap in sorted(range_ms or ())),
    }
    parameters = Parameters(**{name: value for name, value in given.items() if value})
    pick = Labelled(source, "dos", attackers=senders).attack_mask
    rng = np.random.default_rng(seed)
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the input; name another file")
    show_warnings()
    with replacing(target) as draft:
        changed, total = mutate_capture(source, draft, mutation, parameters, rng, pick)
    click.echo(f"{target}: {MUTATIONS[mutation].name} changed {changed:,} of {total:,} packets")

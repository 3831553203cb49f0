"""The ten ways of padding and shaping traffic, from Salman et al. (LNCS 12081, section 3.1).

Each is written once, over flat arrays of packets that are sorted by flow. By default they take
the parameters that reported figures use; `varied` draws others for each flow, for training.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from detector.packets import ICMP, ICMPV6, MTU, TCP, UDP, WHOLE, Packets, is_ip

Array: TypeAlias = NDArray[Any]

TCP_HEADERS = 40  # the floor for a flow head, which does not record its packets' header lengths
SHARE_VARIED = 0.5  # of flows in training; the others keep the reporting parameters


@dataclass(frozen=True, slots=True)
class Parameters:
    """What the paper leaves open. Reported figures use the defaults."""

    mtu: int = MTU
    step: int = 128  # of linear padding
    mouse: int = 100
    constant_gaps_s: tuple[float, ...] = (0.01, 0.02, 0.05, 0.1)  # each flow draws one
    gap_range_s: tuple[float, float] = (0.005, 0.1)
    varied: bool = False


REPORTED = Parameters()


class _Draws:
    """Parameters and statistics that are constant within a flow, given for each packet."""

    def __init__(self, flow: Array, rng: np.random.Generator, given: Parameters) -> None:
        self.rng, self.given = rng, given
        self.first = np.diff(flow, prepend=-1) != 0
        self.flow = np.cumsum(self.first) - 1
        self.flows = int(self.first.sum())
        self.varies = (rng.random(self.flows) < SHARE_VARIED * given.varied)[self.flow]
        self.mtu = self.parameter(given.mtu, [MTU, MTU, 1492, 1486, 1460, 1400, 1280, 1024, 576])

    def choice(self, values: Sequence[float] | Array) -> Array:
        return np.asarray(self.rng.choice(values, self.flows)[self.flow])

    def parameter(self, reported: float | Array, others: Sequence[float] | Array) -> Array:
        return np.where(self.varies, self.choice(others), reported)

    def gaussian(self, values: Array, counted: Array) -> Array:
        """A draw for each packet, with the mean and deviation of its flow's counted values."""
        count = np.maximum(np.bincount(self.flow, counted), 1)
        mean = (np.bincount(self.flow, values * counted) / count)[self.flow]
        variance = np.bincount(self.flow, (values - mean) ** 2 * counted) / count
        return np.asarray(mean + np.sqrt(variance)[self.flow] * self.rng.standard_normal(len(mean)))


def _to_mtu(sizes: Array, floors: Array, draws: _Draws) -> Array:
    return np.maximum(sizes, draws.mtu)


def _linear(sizes: Array, floors: Array, draws: _Draws) -> Array:
    step = draws.parameter(
        draws.given.step, [32, 50, 64, 96, 100, 150, 200, 250, 256, 300, 500, 512]
    )
    return np.asarray(np.ceil(sizes / step) * step)


def _exponential(sizes: Array, floors: Array, draws: _Draws) -> Array:
    # The paper's formula omits the ceiling, without which it would change nothing.
    least = draws.parameter(1, [1, 1, 128, 256])
    return np.asarray(2 ** np.ceil(np.log2(np.maximum(sizes, least))))


def _mice_and_elephants(sizes: Array, floors: Array, draws: _Draws) -> Array:
    mouse = draws.parameter(draws.given.mouse, [64, 80, 120, 128, 150, 200, 256, 300, 400, 512])
    return np.where(sizes <= mouse, mouse, _to_mtu(sizes, floors, draws))


def _random_size(sizes: Array, floors: Array, draws: _Draws) -> Array:
    most_added = draws.parameter(np.inf, [255, 600, np.inf])
    most = np.minimum(_to_mtu(sizes, floors, draws), sizes + most_added)
    return np.floor(draws.rng.uniform(sizes, most + 1))


def _gaussian_size(sizes: Array, floors: Array, draws: _Draws) -> Array:
    # Tools differ in how far they let a packet shrink: to its headers, or not at all.
    least = np.minimum(draws.parameter(floors, [28, 40, 52, 60, MTU]), sizes)
    return np.asarray(np.maximum(np.rint(draws.gaussian(sizes, sizes > 0)), least))


def _constant_gap(gaps_s: Array, draws: _Draws) -> Array:
    return draws.parameter(draws.choice(draws.given.constant_gaps_s), np.geomspace(0.005, 0.5, 200))


def _variable_gap(gaps_s: Array, draws: _Draws) -> Array:
    most = draws.parameter(draws.given.gap_range_s[1], np.geomspace(0.02, 1, 50))
    least = np.where(
        draws.varies, most * draws.choice([0, 0.02, 0.1, 0.2, 0.5]), draws.given.gap_range_s[0]
    )
    return np.asarray(draws.rng.uniform(least, most))


def _gaussian_gap(gaps_s: Array, draws: _Draws) -> Array:
    least = draws.parameter(0, [0, 1e-6, 1e-5, 1e-4, 1e-3])
    return np.asarray(np.maximum(draws.gaussian(gaps_s, ~draws.first), least))


@dataclass(frozen=True, slots=True)
class Mutation:
    name: str
    pad: Callable[[Array, Array, _Draws], Array] | None = None
    shape: Callable[[Array, _Draws], Array] | None = None


MUTATIONS = {
    1: Mutation("padding to the MTU", pad=_to_mtu),
    2: Mutation("linear padding", pad=_linear),
    3: Mutation("exponential padding", pad=_exponential),
    4: Mutation("mice and elephants", pad=_mice_and_elephants),
    5: Mutation("random padding", pad=_random_size),
    6: Mutation("Gaussian sizes", pad=_gaussian_size),
    7: Mutation("constant gap", shape=_constant_gap),
    8: Mutation("variable gap", shape=_variable_gap),
    9: Mutation("Gaussian gaps", shape=_gaussian_gap),
    10: Mutation("MTU and constant gap", pad=_to_mtu, shape=_constant_gap),
}


def mutate_heads(
    sizes: Array,
    gaps_s: Array,
    number: int,
    rng: np.random.Generator,
    where: Array | None = None,
    varied: bool = False,
) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
    """Mutate (flows, 16) signed sizes and gaps; `where` picks packets, such as one side's."""
    present = sizes != 0
    lengths = np.abs(sizes[present].astype(float))
    lengths, times = _mutate(
        MUTATIONS[number],
        flow=np.nonzero(present)[0],
        sizes=lengths,
        floors=np.minimum(lengths, TCP_HEADERS),
        times=np.cumsum(gaps_s, axis=1, dtype=float)[present],
        chosen=(present if where is None else where)[present],
        rng=rng,
        parameters=Parameters(varied=varied),
    )
    new_sizes, clock = np.zeros(sizes.shape, np.int16), np.zeros(sizes.shape)
    new_sizes[present] = lengths * np.sign(sizes[present])
    clock[present] = times
    return new_sizes, (np.diff(clock, axis=1, prepend=0) * present).astype(np.float32)


def mutate_packets(
    packets: Packets,
    number: int,
    rng: np.random.Generator,
    where: Array | None = None,
    varied: bool = False,
) -> Packets:
    """A copy with the IP packets that `where` picks mutated, sorted by their new times."""
    sizes, times = new_sizes_and_times(packets, number, rng, where, Parameters(varied=varied))
    order = np.argsort(times, kind="stable")
    mutated = packets.take(order)
    mutated["size"], mutated["time"] = sizes[order], times[order]
    return mutated


def new_sizes_and_times(
    packets: Packets,
    number: int,
    rng: np.random.Generator,
    where: Array | None = None,
    parameters: Parameters = REPORTED,
) -> tuple[Array, Array]:
    """Each packet's IP length and time after the mutation, in the order given."""
    sizes, times = packets["size"].copy(), packets["time"].copy()
    ip = np.flatnonzero(is_ip(packets) & (sizes > 0))
    keys = _flow_keys(packets)
    order = ip[np.lexsort((times[ip], keys[ip]))]
    cuttable = np.isin(packets["protocol"], (TCP, UDP, ICMP, ICMPV6))  # their headers are known
    padded, times[order] = _mutate(
        MUTATIONS[number],
        flow=np.cumsum(np.diff(keys[order], prepend=keys[order[:1]]) != 0),
        sizes=sizes[order].astype(float),
        floors=np.where(cuttable, packets["header"], sizes)[order],
        times=times[order],
        chosen=np.ones(len(order), bool) if where is None else where[order],
        rng=rng,
        parameters=parameters,
    )
    # A fragment of another length would overlap its neighbours or leave a hole.
    sizes[order] = np.where(packets["fragment"][order] == WHOLE, padded, sizes[order])
    return sizes, times


def _mutate(
    mutation: Mutation,
    *,
    flow: Array,
    sizes: Array,
    floors: Array,
    times: Array,
    chosen: Array,
    rng: np.random.Generator,
    parameters: Parameters,
) -> tuple[Array, Array]:
    if not chosen.any():
        return sizes, times
    draws = _Draws(flow[chosen], rng, parameters)
    if mutation.pad:
        old, mtu = sizes[chosen], parameters.mtu
        new = np.minimum(mutation.pad(np.minimum(old, mtu), floors[chosen], draws), mtu)
        sizes = sizes.copy()
        sizes[chosen] = np.where(old > mtu, old, new)  # offloading merged these; they stay whole
    if mutation.shape:
        old = times[chosen]
        elapsed = np.cumsum(mutation.shape(np.diff(old, prepend=old[0]), draws) * ~draws.first)
        start = np.flatnonzero(draws.first)[draws.flow]
        times = _follow(flow, times, chosen, old[start] + (elapsed - elapsed[start]))
    return sizes, times


def _follow(flow: Array, times: Array, chosen: Array, shaped: Array) -> Array:
    """Every packet's time, once the chosen ones are sent at `shaped`.

    The others are replies: each keeps its delay after the chosen packet before it, but does not
    fall behind the next one, so a flow's packets stay in order.
    """
    leaders = np.flatnonzero(chosen)
    passed = np.cumsum(chosen)
    before, after = np.maximum(passed - 1, 0), np.minimum(passed, len(leaders) - 1)
    follows = (passed > 0) & (flow[leaders[before]] == flow)
    precedes = (passed < len(leaders)) & (flow[leaders[after]] == flow)
    moved = np.where(follows, shaped[before] + (times - times[leaders[before]]), times)
    return np.where(precedes, np.minimum(moved, shaped[after]), moved)


def _flow_keys(packets: Packets) -> Array:
    """A 64-bit hash of the 5-tuple that is the same in both directions."""

    def end(*fields: str) -> Array:
        mixed = packets["protocol"].astype(np.uint64)
        for field in fields:
            mixed = (mixed ^ packets[field]) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        return mixed

    return np.asarray(end("src_hi", "src_lo", "sport") + end("dst_hi", "dst_lo", "dport"))

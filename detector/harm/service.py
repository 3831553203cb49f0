"""What a target's senders asked of it, and how it served them, from their records."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from detector.packets import ICMP, ICMPV6, TCP, Mask, Rows, sender_of

BULK_BYTES, BULK_PACKETS = 1000, 8
"""A transfer's packets are this large, and this many go by for each request or answer."""
ACKS_SHARE = 0.6


class Service(NamedTuple):
    """One entry for each sender in each array, in the order of `senders`."""

    senders: NDArray[np.uint64]
    first_at: NDArray[np.float64]
    packets: NDArray[np.float64]
    requests: NDArray[np.float64]
    answers: NDArray[np.float64]
    delay_s: NDArray[np.float64]  # the mean of its answers'
    asked_at: NDArray[np.float64]  # its last request

    @classmethod
    def of(cls, records: Rows) -> Self:
        """`records` come oldest first."""
        senders, first, which = np.unique(
            sender_of(records), return_index=True, return_inverse=True
        )
        packets, requests, answers, delay_s = (
            np.bincount(which, records[name], len(senders)).astype(np.float64)
            for name in ("sent", "requests", "answers", "delay_s")
        )
        last_at = np.full(len(senders), -np.inf)
        asks = records["requests"] > 0
        np.maximum.at(last_at, which[asks], asked_at(records)[asks])
        mean_s = delay_s / np.maximum(answers, 1)
        return cls(senders, records["started"][first], packets, requests, answers, mean_s, last_at)

    def only(self, which: Mask | NDArray[np.intp]) -> Self:
        return type(self)(*(column[which] for column in self))  # type: ignore[arg-type]


def asked_at(records: Rows) -> NDArray[np.float64]:
    """When each record's last request was sent, or else when it began."""
    return records["started"] + records["asked_s"]


def is_transfer(records: Rows) -> Mask:
    """Which records are of bulk transfers that are acknowledged, and so back off by themselves."""
    sent, replies = records["sent"], records["replies"]
    upload = records["sent_payload"] >= BULK_BYTES * sent
    download = (records["reply_payload"] >= BULK_BYTES * replies) & (replies > 0)
    over_tcp = (upload & (BULK_PACKETS * records["answers"] <= sent + 1)) | (
        download & (2 * BULK_PACKETS * records["requests"] <= replies)
    )
    otherwise = (upload & (replies > 0) & (replies <= ACKS_SHARE * sent)) | (
        download & (sent <= ACKS_SHARE * replies)
    )
    protocol = records["protocol"]
    return np.where(protocol == TCP, over_tcp, otherwise & ~np.isin(protocol, (ICMP, ICMPV6)))


def onset(records: Rows, since: float, now: float) -> float:
    """The moment at which a step up in the rate of packets fits the records best."""
    times, before = records["started"], np.cumsum(records["sent"]) - records["sent"]
    after = records["sent"].sum() - before
    earlier = np.maximum(before, 1e-3) / np.maximum(times - max(since, times[0] - 1), 0.1)
    later = after / np.maximum(now - times, 0.1)
    fit = np.where(later > earlier, before * np.log(earlier) + after * np.log(later), -np.inf)
    return float(times[np.argmax(fit)])

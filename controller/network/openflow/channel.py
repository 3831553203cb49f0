"""One switch's outgoing messages, and the answers and errors that come back for them by xid."""

import struct
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from controller.network.openflow.messages import PROTOCOL, Malformed, Message, ofp, parser, unpack
from detector.bounded import remember

HEADER = struct.Struct("!BB2xI")
TWO_SHORTS = struct.Struct("!HH")
MAX_AWAITED = 16_384
UNCONFIRMED = 32
"""More messages than this are followed by a barrier, whose answer lets us forget them."""
MAX_REPLY_BYTES = 32 << 20
REPLIES = (ofp.OFPT_FEATURES_REPLY, ofp.OFPT_BARRIER_REPLY, ofp.OFPT_GET_CONFIG_REPLY)
OUR_XIDS, XID_MASK = 0xF1D << 20, (1 << 20) - 1
"""Other apps in our manager use the same connection, and must get the answers to their own."""


class Refusal(NamedTuple):
    kind: int
    code: int

    def __str__(self) -> str:
        return str(ofp.ofp_error_code_to_str(self.kind, self.code))


TABLE_FULL = Refusal(ofp.OFPET_FLOW_MOD_FAILED, ofp.OFPFMFC_TABLE_FULL)


@dataclass(slots=True)
class _Awaited:
    on_reply: Callable[[bytes], object] | None
    on_refusal: Callable[[Refusal], object] | None
    body: bytearray = field(default_factory=bytearray)


def answers_us(message: bytes) -> bool:
    """Whether a message bears one of our xids."""
    return int.from_bytes(message[4:8]) & ~XID_MASK == OUR_XIDS


class Channel:
    def __init__(self) -> None:
        self.outbox = bytearray()
        self._xid = self._barrier_xid = 0
        self._awaited: OrderedDict[int, _Awaited] = OrderedDict()

    def send(
        self,
        message: Message,
        on_reply: Callable[[bytes], object] | None = None,
        on_refusal: Callable[[Refusal], object] | None = None,
    ) -> None:
        """`on_reply` gets the reply without its headers, and all parts of it joined."""
        self._xid += 1
        if not isinstance(message, bytes):
            message.serialize()
            message = message.buf
        self.outbox += message[:4] + (OUR_XIDS | self._xid & XID_MASK).to_bytes(4) + message[8:]
        if on_reply or on_refusal:
            remember(self._awaited, self._xid, _Awaited(on_reply, on_refusal), MAX_AWAITED)

    def barrier(self, then: Callable[[], object] | None = None) -> None:
        """The switch finishes everything sent so far before it starts on anything later."""
        sent = self._barrier_xid = self._xid

        def passed(_: bytes) -> None:
            # Silence is success: whatever was not refused by now never will be.
            while self._awaited:
                xid, oldest = next(iter(self._awaited.items()))
                if xid > sent or oldest.on_reply:
                    break
                del self._awaited[xid]
            if then:
                then()

        self.send(parser.OFPBarrierRequest(PROTOCOL), passed)

    def drain(self) -> bytes:
        if self._xid - self._barrier_xid > UNCONFIRMED and len(self._awaited) > UNCONFIRMED:
            self.barrier()
        data = bytes(self.outbox)
        self.outbox.clear()
        return data

    def receive(self, message: bytes) -> None:
        _, kind, on_wire = HEADER.unpack_from(message)
        xid = self._xid - (self._xid - on_wire & XID_MASK)
        awaited, body = self._awaited.get(xid), message[HEADER.size :]
        if awaited is None or not answers_us(message):
            return
        if kind == ofp.OFPT_ERROR:
            del self._awaited[xid]
            if awaited.on_refusal:
                awaited.on_refusal(Refusal(*unpack(TWO_SHORTS, body)))
            return
        if kind == ofp.OFPT_MULTIPART_REPLY:
            awaited.body += body[8:]
            if len(awaited.body) > MAX_REPLY_BYTES:
                del self._awaited[xid]
                raise Malformed
            if unpack(TWO_SHORTS, body)[1] & ofp.OFPMPF_REPLY_MORE:
                return
            body = bytes(awaited.body)
        elif kind not in REPLIES:
            return
        del self._awaited[xid]
        if awaited.on_reply:
            awaited.on_reply(body)

"""The framework's ceiling: an app that does nothing with a packet-in."""

from typing import Any

from controller import framework

handler = framework.load("controller.handler")
PacketIn = framework.load("controller.ofp_event").EventOFPPacketIn


class Empty(framework.app_class()):  # type: ignore[misc]
    OFP_VERSIONS = (framework.load("ofproto.ofproto_v1_3").OFP_VERSION,)

    @handler.set_ev_cls(PacketIn, handler.MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def packet_in(self, event: Any) -> None:
        pass

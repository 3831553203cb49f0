"""Floodwall as an app for `ryu-manager` or `osken-manager`, which load this file by its path."""

import logging
import sys
from functools import partial
from typing import Any

from controller import framework
from controller.config import current_config
from controller.live import listeners
from controller.live.runtime import Runtime
from controller.network.openflow.messages import ofp
from controller.service.logs import format_logs
from controller.service.server import serve
from detector.errors import InputError

log = logging.getLogger("controller.app")
handler = framework.load("controller.handler")
StateChange = framework.load("controller.ofp_event").EventOFPStateChange


class Floodwall(framework.app_class()):  # type: ignore[misc]
    OFP_VERSIONS = (ofp.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        try:
            config = current_config()
            format_logs(config.log)
            listeners.prepare(
                config.network, self._wrap, partial(log.info, "Floodwall is ready on %s")
            )
            self._runtime = Runtime(config)
            serve(config, self._runtime)
        except InputError as error:
            log.error("%s", error)
            sys.exit(2)

    def start(self) -> None:
        super().start()
        self._runtime.start()

    def _wrap(self, accepted: Any) -> object:
        return self._runtime.wrap(accepted)

    def close(self) -> None:
        self._runtime.close()

    @handler.set_ev_cls(StateChange, handler.MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def connected(self, event: Any) -> None:
        self._runtime.connected(event.datapath)

    @handler.set_ev_cls(StateChange, handler.DEAD_DISPATCHER)  # type: ignore[untyped-decorator]
    def disconnected(self, event: Any) -> None:
        self._runtime.disconnected(event.datapath)

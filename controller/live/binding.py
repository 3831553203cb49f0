"""Wait for a listener's address, which after a reboot may come up later than the controller."""

import errno
import logging
from collections.abc import Callable
from typing import TypeVar

import eventlet

RETRY_S = 0.5
TRIES_PER_WARNING = 120

log = logging.getLogger(__name__)
Bound = TypeVar("Bound")


def bind_when_possible(bind: Callable[[], Bound], name: str, host: str, port: int) -> Bound:
    """Call `bind` until it works, and return its result. Other green threads run meanwhile."""
    tries = 0
    while True:
        try:
            return bind()
        except OSError as error:
            if tries % TRIES_PER_WARNING == 0:
                absent = error.errno == errno.EADDRNOTAVAIL
                cause = "no interface has that address yet" if absent else error.strerror
                log.warning("%s waits to listen on %s port %d: %s", name, host, port, cause)
        tries += 1
        eventlet.sleep(RETRY_S)

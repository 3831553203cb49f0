"""Post events to the operator's URL, without ever making the controller wait."""

import json
import logging
import time
import urllib.request
from base64 import b64encode
from collections import Counter
from http.client import HTTPException
from queue import Full, Queue
from threading import Thread
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

MAX_WAITING = 1000
TIMEOUT_S = 5
RETRY_AFTER_S = (1, 5, 25)

log = logging.getLogger(__name__)


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET without the event."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Webhook:
    def __init__(self) -> None:
        self.outcomes = Counter(delivered=0, failed=0, shed=0)
        self._waiting: Queue[tuple[str, bytes]] = Queue(MAX_WAITING)
        Thread(target=self._deliver_forever, daemon=True).start()

    def post(self, url: str, event: dict[str, Any]) -> None:
        try:
            self._waiting.put_nowait((url, json.dumps(event).encode()))
        except Full:
            self.outcomes["shed"] += 1

    def _deliver_forever(self) -> None:
        while True:
            self.outcomes["delivered" if self._deliver(*self._waiting.get()) else "failed"] += 1

    def _deliver(self, url: str, body: bytes) -> bool:
        parts, headers = urlsplit(url), {"Content-Type": "application/json"}
        login, _, host = parts.netloc.rpartition("@")
        if login:
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(login)).decode()}"
        request = urllib.request.Request(parts._replace(netloc=host).geturl(), body, headers)
        for wait_s in (0, *RETRY_AFTER_S):
            time.sleep(wait_s)
            try:
                urllib.request.build_opener(NoRedirects).open(request, timeout=TIMEOUT_S).close()
            except (OSError, HTTPException) as error:
                # The URL stays out of the log: chat services put their secret in it.
                log.warning("the webhook failed: %s", error)
            else:
                return True
        return False

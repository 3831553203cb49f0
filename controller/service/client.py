"""The API as the local commands call it: they find its address and its token themselves."""

import json
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPMessage
from typing import Any
from urllib.parse import urlencode, urlsplit

from controller.service.state import STATE_VARIABLE, State
from detector.errors import InputError

TIMEOUT_S = 20
HINT = f"start one with `floodwall run`, or set {STATE_VARIABLE} to the state folder of yours"


class NotStored(InputError):
    """The API's 507: the change has taken effect, but the history does not hold it yet."""


class Client:
    def __init__(self) -> None:
        state = State.of_controller()
        try:
            self.url = state.address.read_text().strip()
            self.token = state.token.read_text().strip()
        except FileNotFoundError as error:
            raise InputError(f"no controller has run with {state.folder}: {HINT}") from error
        except PermissionError as error:
            raise InputError(f"cannot read {state.folder}: run this with sudo") from error
        except UnicodeDecodeError as error:
            raise InputError(
                f"the token or address in {state.folder} is not UTF-8 text: "
                "delete it, and restart the controller"
            ) from error

    def get(self, path: str, **query: object) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self.call("GET", f"{path}?{urlencode(given)}")

    def call(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(method, path, body)[0])

    def fetch(self, method: str, path: str, body: object = None) -> tuple[bytes, HTTPMessage]:
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=TIMEOUT_S)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            content = None if body is None else json.dumps(body)
            connection.request(method, f"/api/{path}", content, headers)
            response = connection.getresponse()
            answer = response.read()
            problem = json.loads(answer)["error"] if response.status >= 400 else None
        except (OSError, HTTPException, ValueError, KeyError) as error:
            raise InputError(f"no controller answers at {self.url}: {HINT}") from error
        finally:
            connection.close()
        if response.status == HTTPStatus.INSUFFICIENT_STORAGE:
            raise NotStored(problem)
        if problem:
            raise InputError(problem)
        return answer, response.headers

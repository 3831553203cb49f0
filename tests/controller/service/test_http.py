import socket

import pytest
from flask import Flask

from controller.config import Api
from controller.service.http import listen, serve_api
from detector.errors import InputError


def test_a_busy_port_is_refused_if_it_was_chosen_and_else_left_for_another():
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        port = occupant.getsockname()[1]
        with pytest.raises(InputError, match=rf"port {port}: .* under \[api\]"):
            serve_api(Flask(__name__), Api(port=port), print)
        with listen(Api(), usual_port=port) as listener:
            assert listener.getsockname()[1] not in (0, port)

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from click.testing import CliRunner

from floodwall.main import main


def test_an_unstored_release_is_known_by_its_status_and_the_others_go_on(tmp_path, monkeypatch):
    deleted = []

    class FullDisk(BaseHTTPRequestHandler):
        def do_DELETE(self):
            deleted.append(self.path)
            self.answer(507, error="in any words")

        def do_GET(self):
            self.answer(200, state_faults=["the disk is full"])

        def answer(self, status, **body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), FullDisk) as server:
        (tmp_path / "address").write_text(f"http://127.0.0.1:{server.server_port}")
        (tmp_path / "token").write_text("token")
        monkeypatch.setenv("FLOODWALL_STATE", str(tmp_path))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        result = CliRunner().invoke(main, ["release", "1", "2"])
        server.shutdown()
    assert (result.exit_code, deleted) == (2, ["/api/rules/1", "/api/rules/2"])
    assert "rules 1, 2 are released, but that is not stored yet" in result.stderr
    assert "the disk is full" in result.stderr

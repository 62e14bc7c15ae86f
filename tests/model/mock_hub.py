"""A hub on loopback that serves one model, and fails on request."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME = "someone/tiny"
COMMIT = "0123456789abcdef" * 2 + "01234567"


class MockHub(ThreadingHTTPServer):
    def __init__(self, files: dict[str, bytes]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = dict(files)
        self.cuts: dict[str, int] = {}  # how many more times a file's transfer breaks off
        self.refusal: tuple[int, str] | None = None  # a status and the hub's error code
        self.requests: list[tuple[str, str]] = []
        self.user_agents: set[str] = set()

    @property
    def downloads(self) -> list[str]:
        prefix = f"/{NAME}/resolve/main/"
        paths = [path for method, path in self.requests if method == "GET"]
        return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]

    def handle_error(self, request, client_address) -> None:
        """A cancelled download hangs up, which is no fault."""


class _Handler(BaseHTTPRequestHandler):
    server: MockHub

    def do_GET(self) -> None:
        hub = self.server
        hub.requests.append((self.command, self.path))
        hub.user_agents.add(self.headers["User-Agent"])
        file = self.path.removeprefix(f"/{NAME}/resolve/main/")
        if hub.refusal:
            self._reply(hub.refusal[0], b"", {"X-Error-Code": hub.refusal[1]})
        elif self.path == f"/api/models/{NAME}":
            siblings = [{"rfilename": name} for name in hub.files]
            self._reply(200, json.dumps({"id": NAME, "siblings": siblings}).encode(), {})
        elif file in hub.files:
            self._send_file(file)
        elif file != self.path:
            self._reply(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        else:
            self._reply(404, b"", {"X-Error-Code": "RepoNotFound"})

    def do_HEAD(self) -> None:
        self.do_GET()

    def _send_file(self, file: str) -> None:
        data = self.server.files[file]
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": COMMIT}
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        cut = self.command == "GET" and self.server.cuts.get(file, 0) > 0
        if cut:
            self.server.cuts[file] -= 1
        self._reply(206 if start else 200, data[start:], headers, cut)

    def _reply(self, status: int, body: bytes, headers: dict[str, str], cut: bool = False) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_arguments: object) -> None:
        """Keep the tests' output clean."""

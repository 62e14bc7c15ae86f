"""A hub on loopback that serves one model, and fails on request."""

import hashlib
import json
import socket
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME = "someone/tiny"
COMMIT = "0123456789abcdef" * 2 + "01234567"


class MockHub(ThreadingHTTPServer):
    def __init__(self, files: dict[str, bytes], port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.files = dict(files)
        self.cuts: dict[str, int] = {}  # how many more times a file's transfer breaks off
        self.resets: dict[str, int] = {}  # how many more times it is reset, at 90%
        self.stalls: set[str] = set()  # files whose transfer stops halfway, until the hub closes
        self.waits: list[int] = []  # the seconds that each next request is told to wait
        self.after_cut: list[int] = []  # what follows a cut: statuses, or 0 to hang up
        self.outage: list[int] = []
        self.ignores_ranges = False
        self.damages = False
        self.bad_token: str | None = None
        self.starts: list[tuple[str, int]] = []  # the first byte of each transfer
        self.proxied = 0  # connections that came as to a SOCKS5 proxy, which the hub plays too
        self.closed = threading.Event()
        self.refusal: tuple[int, dict[str, str]] | None = None  # a status and its headers
        self.requests: list[tuple[str, str]] = []
        self.user_agents: set[str] = set()

    @property
    def downloads(self) -> list[str]:
        return [file for file, _ in self.starts]

    def server_close(self) -> None:
        self.closed.set()
        super().server_close()

    def handle_error(self, request, client_address) -> None:
        """A cancelled download hangs up, which is no fault."""


def _sibling(name: str, data: bytes) -> dict:
    lfs = {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    return {"rfilename": name} | ({"lfs": lfs} if name.endswith(".safetensors") else {})


class _Handler(BaseHTTPRequestHandler):
    server: MockHub

    def handle(self) -> None:
        if self.rfile.peek(1)[:1] == b"\x05":
            self.server.proxied += 1
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            self.rfile.read(10)  # a request for this same address
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        super().handle()

    def do_GET(self) -> None:
        hub = self.server
        hub.requests.append((self.command, self.path))
        hub.user_agents.add(self.headers["User-Agent"])
        path = self.path.partition("?")[0].replace(COMMIT, "main").removesuffix("/revision/main")
        file = path.removeprefix(f"/{NAME}/resolve/main/")
        if hub.refusal:
            self._reply(hub.refusal[0], b"", hub.refusal[1])
        elif hub.outage:
            if status := hub.outage.pop(0):
                self._reply(status, b"", {})
        elif hub.waits:
            self._reply(429, b"", {"Retry-After": str(hub.waits.pop(0))})
        elif self.headers["Authorization"] == f"Bearer {hub.bad_token}":
            self._reply(
                401, b"", {"X-Error-Message": "Invalid credentials in Authorization header"}
            )
        elif path == f"/api/models/{NAME}":
            siblings = [_sibling(name, data) for name, data in hub.files.items()]
            info = {"id": NAME, "sha": COMMIT, "siblings": siblings}
            self._reply(200, json.dumps(info).encode(), {})
        elif path == f"/api/models/{NAME}/tree/main":
            tree = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in hub.files]
            self._reply(200, json.dumps(tree).encode(), {})
        elif file in hub.files:
            self._send_file(file)
        elif file != path:
            self._reply(404, b"", {})  # as a mirror does, without the hub's own headers
        else:
            self._reply(404, b"", {"X-Error-Code": "RepoNotFound"})

    def do_HEAD(self) -> None:
        self.do_GET()

    def _send_file(self, file: str) -> None:
        data = self.server.files[file]
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": COMMIT}
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        start *= not self.server.ignores_ranges
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self._reply(
            206 if start else 200, None, headers | {"Content-Length": str(len(data) - start)}
        )
        if self.command == "GET":
            self.server.starts.append((file, start))
            self._transfer(file, data[start:])

    def _transfer(self, file: str, body: bytes) -> None:
        hub = self.server
        if file in hub.stalls:
            self.wfile.write(body[: len(body) // 2])
            hub.closed.wait()
        elif hub.cuts.get(file):
            hub.cuts[file] -= 1
            hub.outage, hub.after_cut = hub.after_cut, []
            self.wfile.write(body[: len(body) // 2])
        elif hub.resets.get(file):
            hub.resets[file] -= 1
            self.wfile.write(body[: len(body) * 9 // 10])
            time.sleep(0.3)  # A reset drops what the client has not read yet.
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        else:
            self.wfile.write(body[::-1] if hub.damages and file.endswith(".safetensors") else body)

    def _reply(self, status: int, body: bytes | None, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body or b""))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if body and self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_arguments: object) -> None:
        """Keep the tests' output clean."""

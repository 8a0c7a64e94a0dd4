"""The dashboard's web server: one page and one stream of events, on loopback."""

import secrets
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from airloom.report import content
from airloom.report.html import document, to_json
from airloom.report.record import Record

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
_EVERY_S = 1.0
_SHARE_OF_A_CORE = 0.1
_LAST_WORD_S = 5.0


class Dashboard(ThreadingTCPServer):
    """Reads the run only while a page is open. The secret in its address keeps the machine's other users out."""

    daemon_threads = True

    def __init__(self, folder: Path) -> None:
        self._run, self.page = Record(folder, running=True), document(None)
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"/{secrets.token_urlsafe(12)}/"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.root}"
        self.ended = threading.Event()
        self.streams: set[threading.Thread] = set()
        self._lock, self._state, self._stale_at, self._final = threading.Lock(), "", 0.0, False
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def state(self) -> tuple[str, bool]:
        """The page's content as JSON, and whether it is the last."""
        with self._lock:
            ended = self.ended.is_set()
            if not self._final and (ended or time.monotonic() >= self._stale_at):
                began_s = time.thread_time()
                try:
                    self._run.refresh(running=not ended)
                    shown = content.of_run(self._run)
                except Exception as error:  # the next reading may do better, and the run goes on
                    shown = {"title": self._run.name, "alert": f"The run cannot be shown: {error}"}
                self._state, self._final = to_json(shown | {"final": ended}), ended
                self._stale_at = time.monotonic() + (time.thread_time() - began_s) / _SHARE_OF_A_CORE
            return self._state, self._final

    def close(self) -> None:
        self.ended.set()
        self.shutdown()
        self.server_close()
        if self.streams:
            self.state()
        give_up = time.monotonic() + _LAST_WORD_S
        for stream in self.streams.copy():
            stream.join(max(0.0, give_up - time.monotonic()))


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 30

    def handle(self) -> None:
        with suppress(OSError):  # a page was closed
            super().handle()

    def do_GET(self) -> None:
        # A web page whose own name resolves to 127.0.0.1 still sends that name. A tunnel may change the port.
        host = self.headers.get("Host", "").lower()
        name, _, port = host.rpartition(":")
        path = self.path.partition("?")[0]
        if (name if port.isdecimal() else host) not in _LOOPBACK_NAMES:
            self.send_error(HTTPStatus.FORBIDDEN, "The dashboard answers to loopback names only")
        elif secrets.compare_digest(path.encode(), self.server.root.encode()):
            self._begin("text/html; charset=utf-8")
            self.wfile.write(self.server.page)
        elif secrets.compare_digest(path.encode(), f"{self.server.root}events".encode()):
            self.server.streams.add(threading.current_thread())
            try:
                self._stream()
            finally:
                self.server.streams.discard(threading.current_thread())
        else:
            self.send_error(HTTPStatus.NOT_FOUND, "Open the whole address that the run printed")

    def _begin(self, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()

    def _stream(self) -> None:
        self._begin("text/event-stream")
        sent = None
        while True:
            state, final = self.server.state()
            self.wfile.write(b":\n\n" if state == sent else f"data: {state}\n\n".encode())
            if final:
                return
            sent = state
            self.server.ended.wait(_EVERY_S)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not the run's news."""

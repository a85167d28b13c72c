"""A TCP relay that holds back every request and counts the bytes of the answers, which it moves without a copy."""

import fcntl
import os
import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

_PIECE_BYTES = 1 << 20


class SlowLink(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream_port: int, delay_seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream_port, self.delay_seconds, self.downloaded = upstream_port, delay_seconds, 0
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    server: SlowLink

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            (answers := threading.Thread(target=self._pass_answers, args=(upstream,), daemon=True)).start()
            with suppress(OSError):
                # A request without a body arrives in one piece.
                while request := self.request.recv(_PIECE_BYTES):
                    time.sleep(self.server.delay_seconds)
                    upstream.sendall(request)
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _pass_answers(self, upstream: socket.socket) -> None:
        outlet, inlet = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, _PIECE_BYTES)
        with suppress(OSError):
            while left := os.splice(upstream.fileno(), inlet, _PIECE_BYTES):
                self.server.downloaded += left
                while left:
                    left -= os.splice(outlet, self.request.fileno(), left)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
        os.close(outlet)
        os.close(inlet)

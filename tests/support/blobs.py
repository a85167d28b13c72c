"""Loopback servers for what no emulator does: copies that are pending, and services that issue credentials."""

import re
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


class Server(ThreadingHTTPServer):
    """`respond(request)` gives a status, a body and headers. Requests are answered one at a time."""

    request_queue_size = 256

    def __init__(self, respond=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if respond is not None:
            self.respond = respond
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.lock, self.requests = threading.Lock(), 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            self.server.requests += 1
            status, content, headers = self.server.respond(self)
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


class Blobs(Server):
    """The container "data", in Azure's protocol. Reads of named files are the same in S3's and GCS's.

    `refusal(request)` may give an answer instead. A copy is pending until its target has been asked for twice, and
    holds `while_pending(content)` until then. It succeeds if `copies_succeed` and its source is still there.
    """

    def __init__(self):
        self.files, self.pending, self.copied, self.copies_succeed = {}, {}, 0, True
        self.refusal, self.while_pending = lambda request: None, lambda content: b""
        super().__init__()

    def respond(self, request):
        if refusal := self.refusal(request):
            return refusal
        key, query = _key(request.path), parse_qs(urlsplit(request.path).query)
        if request.command == "POST":
            return self._delete(_key(re.search(r"DELETE (\S+)", request.body.decode())[1]))
        if request.command == "PUT":
            return self._write(key, request)
        if "list-type" in query:
            return 403, b"", {}
        return self._list(query) if "comp" in query else self._read(key, request.headers["Range"])

    def _write(self, key, request):
        if key in self.pending:
            return 409, b"<Error><Code>PendingCopyOperation</Code></Error>", {}
        if source := request.headers["x-ms-copy-source"]:
            self.files[key], self.pending[key] = self.while_pending(self.files[_key(source)]), (_key(source), 2)
            return 202, b"", {"x-ms-copy-status": "pending"}
        self.files[key] = request.body
        return 201, b"", {"ETag": _tag(request.body)}

    def _read(self, key, span):
        if key in self.pending:
            source, looks = self.pending.pop(key)
            if looks:
                self.pending[key] = source, looks - 1
            else:
                succeeds = self.copies_succeed and source in self.files
                self.files[key], self.copied = self.files[source] if succeeds else b"", self.copied + succeeds
        if (content := self.files.get(key)) is None:
            return 404, b"", {}
        headers = {"ETag": _tag(content), "Last-Modified": _DATE}
        if span is None:
            return 200, content, headers
        start, last = map(int, re.findall(r"\d+", span))
        if not (part := content[start : last + 1]):
            return 416, b"", {}
        return 206, part, headers | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"}

    def _list(self, query):
        prefix, items = query.get("prefix", [""])[0], {}
        for key in sorted(key for key in self.files if key.startswith(prefix)):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                items[0, name] = f"<BlobPrefix><Name>{prefix}{name}/</Name></BlobPrefix>"
                continue
            facts = {"Last-Modified": _DATE, "Content-Length": len(self.files[key]), "Etag": _tag(self.files[key])}
            text = "".join(f"<{name}>{value}</{name}>" for name, value in (facts | {"Content-Type": "a/b"}).items())
            items[1, key] = f"<Blob><Name>{key}</Name><Properties>{text}</Properties></Blob>"
        blobs = "".join(items[place] for place in sorted(items))
        return 200, f"<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>".encode(), {}

    def _delete(self, key):
        self.pending.pop(key, None)
        status = "404 Not Found" if self.files.pop(key, None) is None else "202 Accepted"
        part = f"Content-Type: application/http\r\nContent-ID: 0\r\n\r\nHTTP/1.1 {status}\r\nServer: a\r\n\r\n"
        return 202, f"--b\r\n{part}\r\n--b--\r\n".encode(), {"Content-Type": "multipart/mixed; boundary=b"}


def _key(url):
    return unquote(urlsplit(url).path).partition("/data/")[2]


def _tag(content):
    return f'"{zlib.crc32(content)}"'

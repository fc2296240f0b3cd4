"""A real HTTP server on loopback that serves files, and stands in for the parts of the hub's API that we use."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # path -> bytes
        self.redirects = {}  # path -> location
        self.requests = []  # (path, headers)
        self.token = None  # needed for everything but listings
        self.supports_ranges = True
        self.hang_up_after = None  # bytes of the next download
        self.may_finish = threading.Event()  # while it is cleared, downloads stall halfway
        self.may_finish.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *__):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that has read a header hangs up on the rest."""

    def add_repository(self, name, files, with_details=True, only_listed=()):
        siblings = [{"rfilename": path, "size": size} for path, size in dict(only_listed).items()]
        for path, content in files.items():
            self.files[f"/{name}/resolve/{COMMIT}/{path}"] = content
            lfs = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest(), "pointerSize": 134}
            siblings.append({"rfilename": path, **({"size": len(content), "lfs": lfs} if with_details else {})})
        self.files[f"/api/models/{name}"] = json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode()

    def download_offsets(self):
        ranges = [re.fullmatch(r"bytes=(\d+)-", headers.get("Range", "")) for __, headers in self.requests]
        return [int(match[1]) for match in ranges if match]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append((self.path, self.headers))
        if server.token and not path.startswith("/api/") and self.headers["Authorization"] != f"Bearer {server.token}":
            return self.answer(401)
        if path in server.redirects:
            return self.answer(302, Location=server.redirects[path])
        if path not in server.files:
            return self.answer(404)
        content = server.files[path]
        etag = f'"{hashlib.sha256(content).hexdigest()[:8]}"'
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not (wanted and server.supports_ranges and self.headers.get("If-Range", etag) == etag):
            return self.answer(200, content, ETag=etag)
        start, last = int(wanted[1]), int(wanted[2] or len(content) - 1)
        span = {"Content-Range": f"bytes {start}-{last}/{len(content)}"}
        return self.answer(206, content[start : last + 1], ETag=etag, **span)

    def answer(self, status, body=b"", **headers):
        length = len(body)
        if self.server.hang_up_after and self.headers.get("Range", "").endswith("-"):
            body, self.server.hang_up_after = body[: self.server.hang_up_after], None
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: length // 2])
        if self.headers.get("Range", "").endswith("-"):
            self.server.may_finish.wait()
        self.wfile.write(body[length // 2 :])

    def log_message(self, *__):
        pass

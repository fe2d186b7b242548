"""A hosted model, a hub of files and a proxy, on loopback. It prints its three ports: plain, TLS and proxy.

Its one argument is a folder with server.pem, www/, and perhaps a file `worse`. Each request adds a line to `asked`.
"""

import gzip
import itertools
import json
import os
import re
import select
import socket
import ssl
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOME = sys.argv[1]
COMMIT = "c0ffee" * 6 + "c0de"
SESSION = "q7Zk2LmN9pXw4RtY8vBc3HdF"
TOKEN = "Jx8sK2mQ9wLp4ZvT7nRb5YcE3gHa"
limited = itertools.count()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def reply(self, body, status=200, **headers):
        if not isinstance(body, bytes):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
            if "gzip" in self.headers.get("Accept-Encoding", ""):
                body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        self.begin(status, {"Content-Length": len(body), **headers})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for piece in itertools.chain(pieces, [""]):
            self.wfile.write(f"{len(piece):x}\r\n{piece}\r\n".encode())

    def answer(self, request):
        prompt = json.dumps(request.get("messages") or request.get("prompt"))
        sums = re.findall(r"(\d+) ?\+ ?(\d+)", prompt)
        if not sums:
            return "draw " + str(uuid.uuid4().int % 10**9)
        total = int(sums[-1][0]) + int(sums[-1][1])
        return f"It is {total + (total % 4 == 0 and os.path.exists(HOME + '/worse'))}"

    def chat(self, request):
        text, known = self.answer(request), {"id": f"c-{uuid.uuid4().hex}", "model": request["model"]}
        usage = {"input_tokens": 5, "output_tokens": 3}
        if self.path.endswith("/messages"):
            message = {**known, "type": "message", "role": "assistant", "usage": usage, "content": []}
            if not request.get("stream"):
                return self.reply({**message, "content": [{"type": "text", "text": text}]})
            events = [("message_start", {"message": message})]
            events += [("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}})]
            events += [("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": c}}) for c in text]
            events += [("content_block_stop", {"index": 0}), ("message_stop", {})]
            return self.stream(f"event: {kind}\ndata: {json.dumps({'type': kind, **rest})}\n\n" for kind, rest in events)
        known["created"] = int(time.time())
        if request.get("stream"):
            deltas = [{**known, "choices": [{"index": 0, "delta": {"content": c}}]} for c in text]
            return self.stream([f"data: {json.dumps(delta)}\n\n" for delta in deltas] + ["data: [DONE]\n\n"])
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": 5, "completion_tokens": 3, "total_tokens": 8}
        self.reply({**known, "object": "chat.completion", "choices": [choice], "usage": usage})

    def file(self, name):
        size = os.path.getsize(f"{HOME}/www/{name}")
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, end = (int(wanted[1]), int(wanted[2] or size - 1)) if wanted else (0, size - 1)
        headers = {"Content-Length": end + 1 - start, "Content-Type": "text/html" if "." not in name else "a/b"}
        self.begin(*((206, {**headers, "Content-Range": f"bytes {start}-{end}/{size}"}) if wanted else (200, headers)))
        if self.command != "HEAD":
            with open(f"{HOME}/www/{name}", "rb") as content:
                self.connection.sendfile(content, start, end + 1 - start)

    def do_GET(self):
        with open(HOME + "/asked", "a") as log:
            log.write(f"{self.command} {self.path}\n")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = re.sub(r"^http://[^/]+|\?.*", "", self.path)
        name = path.rstrip("/").rsplit("/", 1)[-1]
        if path.endswith(("/completions", "/messages")):
            if b"busy" in body and next(limited) % 3 < 2:
                return self.reply({"error": {"message": "slow down"}}, 429, **{"retry-after-ms": 10})
            time.sleep(1.2 if b"slowly" in body else 0)
            self.chat(json.loads(body))
        elif "/resolve/" in path:
            there = f"//127.0.0.1:{self.server.server_port}/files/{name}?Expires={time.time_ns()}"
            there = f"{'https' if self.server.is_secure else 'http'}:{there}&Signature={uuid.uuid4().hex}"
            size = os.path.getsize(f"{HOME}/www/{name}")
            facts = {"X-Repo-Commit": COMMIT, "X-Linked-Etag": '"' + "ab" * 32 + '"', "X-Linked-Size": size}
            self.reply(b"", 302, Location=there, **facts)
        elif path.startswith("/files/"):
            self.file(name)
        elif name == "login":
            self.reply({"access_token": TOKEN}, **{"Set-Cookie": f"sid={SESSION}; Path=/"})
        elif name == "whoami":
            self.reply({"name": "reader", "key_was": self.headers.get("Authorization")})
        elif name == "endless":
            self.stream(f"line {n}\n" for n in itertools.count())
        elif name == "gated":
            self.stream(("first\n" if n == 0 else self.await_file("open") for n in range(2)))
        elif name == "stall":
            time.sleep(3 if next(limited) == 0 else 0)
            self.reply(b"at last\n")
        elif name == "broken":
            self.begin(200, {"Content-Length": 100})
            self.wfile.write(b"only this")
            self.close_connection = True
        elif name == "headers":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n")
            while True:
                self.wfile.write(b"More: " + b"x" * 1000 + b"\r\n")
        elif name == "socket":
            self.begin(101, {"Upgrade": "websocket", "Connection": "Upgrade"})
            self.wfile.write(self.rfile.readline().upper())
            self.close_connection = True
        else:
            self.reply(f"{self.command} {path} with {len(body)} bytes: {uuid.uuid4().int % 10**9}\n".encode())

    do_POST = do_PUT = do_HEAD = do_GET

    def await_file(self, name):
        while not os.path.exists(f"{HOME}/{name}"):
            time.sleep(0.01)
        return "second\n"

    def do_CONNECT(self):
        """As a proxy, it takes every name for this machine."""
        with socket.create_connection(("127.0.0.1", secure.server_port)) as far:
            self.begin(200, {})
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)
        self.close_connection = True


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    is_secure = False

    def handle_error(self, *_):
        pass


plain, secure, proxy = servers = [Server((os.environ.get("ADDRESS", "127.0.0.1"), 0), Handler) for _ in range(3)]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(HOME + "/server.pem")
secure.socket, secure.is_secure = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False), True
for server in servers:
    threading.Thread(target=server.serve_forever).start()
print(*(server.server_port for server in servers), flush=True)

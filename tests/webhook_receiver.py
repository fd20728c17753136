"""A real HTTP server on loopback that keeps what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cret"


class Receiver(ThreadingHTTPServer):
    """Answers with each of `statuses` in turn, then 200. None hangs up without an answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.statuses, self.requests, self.posts = [], [], []
        self.answering = threading.Event()
        self.answering.set()
        self.url = f"http://rig:{SECRET}%40@127.0.0.1:{self.server_port}/hook/{SECRET}"
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def kinds(self):
        return [post["kind"] for post in self.posts if post["kind"] != "webhook_ready"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], post["id"]))
        self.server.answering.wait()
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.posts.append(post)
        if status:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass

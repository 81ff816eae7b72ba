"""A server that answers only lists, for the commands that read a cluster once."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit


@contextmanager
def serving(lists):
    """Yields a kubeconfig. `lists` has, by path, the items or an error's status. Other paths get 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = lists.get(urlsplit(self.path).path)
            answer = 404 if answer is None else answer
            status, items = (answer, None) if isinstance(answer, int) else (200, answer)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"metadata": {}, "items": items}).encode())

        def log_message(self, *arguments):
            """It would mix with the command's own standard error."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {
                "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
                "users": [{"name": "u", "user": {"token": "t"}}],
                "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
                "current-context": "c",
            }
        finally:
            server.shutdown()

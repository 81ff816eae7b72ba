"""An HTTP extender on loopback that records its requests."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def offered(request):
    return request["NodeNames"] or [node["metadata"]["name"] for node in request["Nodes"]["items"]]


def allow(request, *names, **fields):
    """A filter's reply, in the form of the request."""
    if request["NodeNames"] is not None:
        return {"NodeNames": [name for name in request["NodeNames"] if name in names], **fields}
    nodes = [node for node in request["Nodes"]["items"] if node["metadata"]["name"] in names]
    return {"Nodes": {"items": nodes}, **fields}


class Extender:
    """Each verb is a function from the request to a reply: JSON, bytes as they are, or an HTTP status."""

    def __init__(self, tls=None, **verbs):
        self.verbs, self.requests = verbs, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.extender = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/ext"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def spec(self, **fields):
        """Its entry under `extenders`."""
        return {"urlPrefix": self.url, "weight": 1, **{f"{verb}Verb": verb for verb in self.verbs}, **fields}

    def bodies(self, verb):
        return [body for called, body in self.requests if called == verb]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        extender, verb = self.server.extender, self.path.removeprefix("/ext/")
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        extender.requests.append((verb, request))
        reply = extender.verbs[verb](request)
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        try:
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:  # the caller gave up
            pass

    def log_message(self, *_):
        pass


def binder(api):
    """A bind verb that does its job."""

    def bind(request):
        name, namespace = request["PodName"], request["PodNamespace"]
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, "uid": request["PodUID"]},
            "target": {"kind": "Node", "name": request["Node"]},
        }
        api.request("POST", api.path("Pod", name, namespace, "binding"), binding)
        return {}

    return bind

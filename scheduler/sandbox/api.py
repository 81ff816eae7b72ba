"""A small synchronous API client that works on plain dicts. It is safe to share between threads.

A `kind` is written `Pod` for the core group, and otherwise after its apiVersion: `apps/v1/Deployment`.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from scheduler.sandbox.errors import ApiError

Object = dict[str, Any]
Objects = list[Object]

_CONNECTIONS = 16
_TIMEOUT = 70.0  # just over the API server's own


def kind_of(obj: Object) -> str:
    return f"{obj['apiVersion']}/{obj['kind']}"


def identify(obj: Object) -> tuple[str, str, str]:
    """The kind, name and namespace, in the order that `Api`'s methods take them."""
    return kind_of(obj), obj["metadata"]["name"], obj["metadata"].get("namespace", "default")


def concurrently[T](call: Callable[[Object], T], objects: Iterable[Object]) -> list[T]:
    """`map` over as many threads as an `Api` has connections. The first failure ends it."""
    results: list[T] = []
    remaining = iter(objects)
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        while batch := list(itertools.islice(remaining, 1000)):
            results.extend(pool.map(call, batch))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


class Api:
    def __init__(self, server: str, *, ca_file: Path, token: str) -> None:
        self._authorization = f"Bearer {token}"
        self._pool = urllib3.connection_from_url(
            server, ca_certs=str(ca_file), maxsize=_CONNECTIONS, retries=False
        )
        self._resources: dict[tuple[str, str], Object] = {}

    def close(self) -> None:
        self._pool.close()

    def create(self, obj: Object) -> Object:
        namespace = obj.get("metadata", {}).get("namespace", "default")
        return self.request("POST", self.path(kind_of(obj), None, namespace), obj)

    def create_all(self, objects: Iterable[Object]) -> None:
        """Create many objects at once, in no particular order."""

        def create(obj: Object) -> None:
            self.create(obj)

        concurrently(create, objects)

    def get(self, kind: str, name: str, namespace: str = "default") -> Object:
        return self.request("GET", self.path(kind, name, namespace))

    def list(self, kind: str, namespace: str | None = None, **query: str) -> Objects:
        """The objects of one namespace, or of all. `query` takes labelSelector and fieldSelector."""
        return self.list_with_version(kind, namespace, **query)[0]

    def list_with_version(self, kind: str, namespace: str | None = None, **query: str) -> tuple[Objects, str]:
        """As `list`, with the resourceVersion to watch from."""
        items: Objects = []
        query["limit"] = "2000"
        while True:
            page = self.request("GET", self.path(kind, None, namespace), query=query)
            type_meta = {"apiVersion": page["apiVersion"], "kind": kind.rpartition("/")[2]}
            items.extend(type_meta | item for item in page["items"] or ())
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]

    def replace(self, obj: Object, subresource: str = "") -> Object:
        return self.request("PUT", self.path(*identify(obj), subresource), obj)

    def patch(
        self,
        kind: str,
        name: str,
        namespace: str = "default",
        *,
        body: Object,
        subresource: str = "",
        strategic: bool = False,
    ) -> Object:
        """A merge patch: None removes a field, and a list is replaced whole unless `strategic`."""
        content_type = f"application/{'strategic-' if strategic else ''}merge-patch+json"
        return self.request("PATCH", self.path(kind, name, namespace, subresource), body, content_type)

    def set_status(self, kind: str, name: str, namespace: str = "default", *, status: Object) -> Object:
        return self.patch(kind, name, namespace, body={"status": status}, subresource="status")

    def delete(
        self, kind: str, name: str, namespace: str = "default", *, grace: int = 0, uid: str | None = None
    ) -> Object:
        """Delete at once, or leave a bound pod terminating if `grace` is some seconds."""
        options = {
            "gracePeriodSeconds": grace,
            "propagationPolicy": "Background",
            "preconditions": {"uid": uid},
        }
        return self.request("DELETE", self.path(kind, name, namespace), options)

    def watch(
        self, kind: str, namespace: str | None = None, *, since: str = "", seconds: int = 60, **query: str
    ) -> Iterator[tuple[str, Object]]:
        """Event types and objects, for `seconds`. Without `since`, what exists comes first as ADDED."""
        query |= {"watch": "true", "resourceVersion": since, "timeoutSeconds": str(seconds)}
        url = f"{self.path(kind, None, namespace)}?{urlencode(query)}"
        response = self._send("GET", url, None, "application/json", timeout=seconds + _TIMEOUT, stream=True)
        try:
            for line in response:
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], f"watch {kind}: {event['object']['message']}")
                yield event["type"], event["object"]
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError) as error:
            raise ApiError(0, f"watch {kind}: {error}") from error
        finally:
            response.close()
            response.release_conn()

    def path(self, kind: str, name: str | None, namespace: str | None, subresource: str = "") -> str:
        version, _, kind = kind.rpartition("/")
        root = "/api/v1" if version in ("", "v1") else f"/apis/{quote(version)}"
        if (root, kind) not in self._resources:
            served = self.request("GET", root)["resources"]
            self._resources.update({(root, each["kind"]): each for each in served if "/" not in each["name"]})
        resource = self._resources.get((root, kind))
        if resource is None:
            raise ApiError(404, f"{root} serves no kind {kind!r}")
        scope = ["namespaces", namespace] if namespace and resource["namespaced"] else []
        parts = [*scope, resource["name"], name, subresource]
        return "/".join([root, *(quote(part, safe="") for part in parts if part)])

    def request(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        content_type: str = "application/json",
        *,
        query: Mapping[str, str] | None = None,
    ) -> Object:
        # Strict, so that a misspelt field fails rather than vanishes.
        strict = {"fieldValidation": "Strict"} if method in ("POST", "PUT", "PATCH") else {}
        url = f"{path}?{urlencode({**strict, **(query or {})})}"
        response = self._send(method, url, body, content_type, timeout=_TIMEOUT, stream=False)
        return msgspec.json.decode(response.data, type=Object)

    def _send(
        self, method: str, url: str, body: Object | None, content_type: str, *, timeout: float, stream: bool
    ) -> urllib3.BaseHTTPResponse:
        where = f"{method} {url.partition('?')[0]}"
        try:
            response = self._pool.urlopen(
                method,
                url,
                body=None if body is None else msgspec.json.encode(body),
                headers={"Authorization": self._authorization, "Content-Type": content_type},
                timeout=timeout,
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{where}: {error}") from error
        if response.status < 300:
            return response
        try:
            message = msgspec.json.decode(response.data)["message"]
        except msgspec.DecodeError, KeyError:
            message = response.data.decode(errors="replace").strip()
        raise ApiError(response.status, f"{where}: {message}")

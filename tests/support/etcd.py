"""Fills and empties a test's own control plane through its etcd, which is far quicker than the API.

Admission is skipped, and many objects share a revision, so no scheduler may be watching meanwhile.
"""

import base64
import itertools
import uuid
from datetime import UTC, datetime

import msgspec
import urllib3

from scheduler.sandbox.api import identify
from scheduler.sandbox.errors import ApiError
from tests.support.waiting import wait_for

_FOLDERS = {"v1/Node": "minions", "v1/Pod": "pods", "policy/v1/PodDisruptionBudget": "poddisruptionbudgets"}
_MAX_TRANSACTION = 64
_FROM_CACHE = {"resourceVersion": "0"}
_TIMEOUT_SECONDS = 120


def store(plane, objects):
    """Nodes, pods and budgets, with their status. Returns once the API server's cache has them."""
    last = {}

    def entries():
        for obj in objects:
            last[obj["kind"]] = obj
            yield _entry(obj)

    _put(plane, entries())
    for obj in last.values():
        wait_for(
            lambda obj=obj: _is_cached(plane.api, obj), "the API server's cache", timeout=_TIMEOUT_SECONDS
        )


def multiply(plane, template, edits):
    """Replace a stored object by copies of it, exactly as the API server wrote it.

    Each edit maps texts of the template, its name among them, to others. They must be of the same length,
    since the object is stored as protobuf.
    """
    key = _key_of(template)
    stored = base64.b64decode(_post(plane, "range", {"key": key})["kvs"][0]["value"])

    def edited(data, edit):
        for old, new in edit.items():
            assert len(old) == len(new), (old, new)
            data = data.replace(old.encode(), new.encode())
        return data

    _put(plane, ({"key": edited(key, edit), "value": edited(stored, edit)} for edit in edits))
    _post(plane, "deleterange", {"key": key})


def wipe(plane):
    """Remove every node, pod, budget and Event."""
    for directory in (*_FOLDERS.values(), "events"):
        # "0" is the character after "/".
        _post(plane, "deleterange", {"key": _key(f"{directory}/"), "range_end": _key(f"{directory}0")})

    def cached():
        paths = (plane.api.path(kind, None, None) for kind in _FOLDERS)
        return any(plane.api.request("GET", path, query=_FROM_CACHE)["items"] for path in paths)

    wait_for(lambda: not cached(), "the API server's cache to empty", timeout=_TIMEOUT_SECONDS, pause=0.2)


def _key(path):
    return f"/registry/{path}".encode()


def _key_of(obj):
    kind, name, namespace = identify(obj)
    directory = _FOLDERS[kind] if obj["kind"] == "Node" else f"{_FOLDERS[kind]}/{namespace}"
    return _key(f"{directory}/{name}")


def _entry(obj):
    created = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    metadata = obj["metadata"] | {"uid": str(uuid.uuid4()), "creationTimestamp": created, "generation": 1}
    stored = {"status": {"phase": "Pending"}} if obj["kind"] == "Pod" else {}
    stored |= obj | {"metadata": metadata}
    return {"key": _key_of(obj), "value": msgspec.json.encode(stored)}


def _put(plane, entries):
    while batch := list(itertools.islice(entries, _MAX_TRANSACTION)):
        _post(plane, "txn", {"success": [{"request_put": entry} for entry in batch]})


def _post(plane, action, body):
    # msgspec writes bytes in base64, as etcd wants them.
    url = f"{plane.etcd.url}/v3/kv/{action}"
    response = urllib3.request("POST", url, body=msgspec.json.encode(body), timeout=_TIMEOUT_SECONDS)
    assert response.status == 200, response.data
    return response.json()


def _is_cached(api, obj):
    try:
        return api.request("GET", api.path(*identify(obj)), query=_FROM_CACHE)
    except ApiError as error:
        if error.code != 404:
            raise
        return None

"""The API server's own records: every revision that it stored in etcd, and its audit log.

Unlike a watch, these have no gaps when the API server is killed.
"""

import base64
import json
from pathlib import Path
from typing import NamedTuple

import urllib3

_KINDS = {
    "pods": "Pod",
    "minions": "Node",
    "podgroups": "PodGroup",
    "elasticquotas": "ElasticQuota",
    "resourceclaims": "ResourceClaim",
    "resourceslices": "ResourceSlice",
}
_MARK = "/registry/~end-of-history"


class Change(NamedTuple):
    revision: int
    kind: str
    key: str
    # None once it is deleted.
    obj: dict | None


class Write(NamedTuple):
    """A write that the API server accepted."""

    received: str
    user: str
    resource: str
    uri: str


def recording_flags(directory: Path):
    """For the API server: keep every revision, as JSON, and audit the service accounts' writes."""
    rule = {
        "level": "Metadata",
        "userGroups": ["system:serviceaccounts"],
        "verbs": ["create", "update", "patch", "delete"],
    }
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"]}
    (directory / "policy.json").write_text(json.dumps(policy | {"rules": [rule]}))
    return [
        "--storage-media-type=application/json",
        "--etcd-compaction-interval=0",
        f"--audit-policy-file={directory / 'policy.json'}",
        f"--audit-log-path={directory / 'audit.log'}",
        "--audit-log-maxsize=100000",
    ]


def _encoded(text):
    return base64.b64encode(text.encode()).decode()


class Revisions:
    """Starts from now."""

    def __init__(self, etcd_url):
        self._url = etcd_url
        self._read_up_to = self._mark()

    def _post(self, path, body, **options):
        return urllib3.request("POST", self._url + path, json=body, timeout=60, **options)

    def _mark(self):
        """A revision of our own tells the reader where to stop."""
        return int(self._post("/v3/kv/put", {"key": _encoded(_MARK)}).json()["header"]["revision"])

    def new(self):
        """The changes since the last call, in the order in which they were committed."""
        end, changes = self._mark(), []
        span = {"key": _encoded("/registry/"), "range_end": _encoded("/registry0")}
        # In fragments, since etcd's gateway refuses a message over 4 MiB.
        request = {"create_request": span | {"start_revision": self._read_up_to + 1, "fragment": True}}
        response = self._post("/v3/watch", request, preload_content=False)
        try:
            for line in response:
                for event in json.loads(line)["result"].get("events", ()):
                    revision, key = int(event["kv"]["mod_revision"]), base64.b64decode(event["kv"]["key"])
                    if revision == end:
                        self._read_up_to = end
                        return changes
                    if kind := _KINDS.get(key.decode().replace("/scheduling.x-k8s.io/", "/").split("/")[2]):
                        value = event["kv"].get("value")
                        obj = json.loads(base64.b64decode(value)) if value else None
                        changes.append(Change(revision, kind, key.decode(), obj))
        finally:
            response.close()
        raise AssertionError(f"etcd's history ended before revision {end}")


class Audit:
    """Starts from now."""

    def __init__(self, directory: Path):
        self._path = directory / "audit.log"
        self._offset = self._path.stat().st_size if self._path.exists() else 0

    def new(self):
        """The accepted writes since the last call."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        # A killed API server can leave half a line, which the next one's first line then follows.
        entries = (json.loads(line[line.rindex(b'{"kind":"Event"') :]) for line in lines)
        return [
            Write(e["requestReceivedTimestamp"], e["user"]["username"], resource, e["requestURI"])
            for e in entries
            if e["responseStatus"]["code"] < 300
            and (resource := e["objectRef"]["resource"]) != "selfsubjectaccessreviews"
        ]

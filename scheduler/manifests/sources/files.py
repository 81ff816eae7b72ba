"""Reads files, directories and standard input as kubectl does."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from scheduler.config.documents import decode_text
from scheduler.config.errors import ConfigError, closest, first_few, quoted, suggestion
from scheduler.manifests.kinds import CRD, READ
from scheduler.manifests.manifest import Manifest, get_nested
from scheduler.manifests.sources.stream import parse_stream
from scheduler.model.kind import Kind, Resource
from scheduler.model.kinds import POD
from scheduler.model.values import Wire
from scheduler.plugins.devices.kinds import CLAIM, SLICE

MAX_BYTES = 4 * 2**30
MAX_YAML_BYTES = 512 * 2**20
# JSON of this size was written by a program, so the bound pods, slices and claims that it has from a server
# are not checked.
_BULK_BYTES = 2**20
_CHUNK = 2**24
_NAME = re.compile(r"[A-Za-z0-9_.:-]*")
_SUFFIXES = (".yaml", ".yml", ".json")
_TYPE_FORMS = {"apiVersion": re.compile(r"([a-z0-9.-]+/)?[a-z0-9-]+"), "kind": re.compile(r"[A-Za-z0-9-]+")}
_BY_TYPE = {(kind.api_version, kind.name): kind for kind in READ} | {
    (f"{kind.group}/{version}", kind.name): kind for kind in READ for version in kind.older_versions
}
# Charts for older clusters hold these. Their layouts differ, and the rest of such a chart can still be read.
_EARLY_DEVICE_API = re.compile(rf"{re.escape(CLAIM.group)}/v1(alpha|beta)[0-9]")
_KIND_NAMES = {kind.name for kind in READ}
# These groups are closed, so any kind that is neither here nor in READ is a misspelling.
_OTHER_KINDS = {
    "": (
        *("Binding", "ComponentStatus", "Endpoints", "Event", "PodTemplate", "ResourceQuota", "Secret"),
        *("ServiceAccount", "Status"),
    ),
    "apps": ("ControllerRevision",),
    "batch": ("CronJob",),
}
# An operator may make pods from an object of any other group. Of the unread kinds in these, only a few
# make or limit pods.
_KNOWN_GROUPS = {*_OTHER_KINDS, "policy"} | {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiregistration", "certificates", "coordination", "discovery", "events"),
        *("flowcontrol.apiserver", "gateway.networking", "networking", "rbac.authorization", "storage"),
    )
}
_KINDS_AFFECTING_PODS = ("CronJob", "ResourceQuota")


class _Identity(Wire):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _SpecHead(Wire):
    node_name: str = ""


class _Head(Wire):
    api_version: str = ""
    kind: str = ""
    metadata: _Identity = msgspec.field(default_factory=_Identity)
    spec: _SpecHead = msgspec.field(default_factory=_SpecHead)
    items: list[Raw] | None = None


_decode_head = msgspec.json.Decoder(_Head).decode


class ManifestReader:
    """Collects the objects of the kinds that are read. Raises ConfigError."""

    def __init__(self, progress: Callable[[str], None] = lambda text: None) -> None:
        self.manifests: list[Manifest] = []
        # Objects that a user might expect to count, by kind.
        self.passed_over: Counter[str] = Counter()
        # Keys that appear twice, each with its place.
        self.repeats: list[str] = []
        self._progress = progress

    def read_paths(self, names: Iterable[str], *, recursive: bool = False) -> None:
        for name in dict.fromkeys(file for given in names for file in list_files(given, recursive)):
            source = get_source_name(name)
            self._progress(f"reading {source}")
            try:
                self.parse_data(read_input_file(name), source)
            except ConfigError as error:
                raise ConfigError(source, str(error)) from None

    def get_notes(self) -> list[str]:
        notes = []
        if self.repeats:
            notes.append(
                f"The last value of a repeated key counts, as for kubectl: {first_few(self.repeats)}."
            )
        if self.passed_over:
            kinds = ", ".join(f"{number:,} {kind}" for kind, number in self.passed_over.items())
            notes.append(f"Not simulated: {kinds}.")
        return notes

    def parse_data(self, data: bytes, source: str) -> None:
        """Parse `data`. The errors do not name `source`."""
        try:
            self._parse_documents(data, source)
        except RecursionError:
            raise ConfigError("", "is nested too deeply") from None

    def _parse_documents(self, data: bytes, source: str) -> None:
        if json.detect_encoding(data) != "utf-8":
            data = decode_text(data).encode()
        if len(data) > _BULK_BYTES and self._parse_bulk(data, source):
            return
        if len(data) > MAX_YAML_BYTES:
            raise ConfigError("", f"is not a JSON List, and YAML is limited to {MAX_YAML_BYTES >> 20} MiB")
        repeats: list[str] = []
        for number, document in enumerate(parse_stream(data, repeats), 1):
            self._add_object(document, source, f"document {number}")
        self.repeats += (f"{source}: {repeat}" for repeat in repeats)

    def _parse_bulk(self, data: bytes, source: str) -> bool:
        try:
            whole = _decode_head(data)
        except msgspec.DecodeError, UnicodeDecodeError:
            return False
        if not whole.kind.endswith("List") or whole.items is None:
            return False
        implied = _get_implied_type(whole.api_version, whole.kind)
        for number, raw in enumerate(whole.items):
            try:
                head = _decode_head(raw)
            except msgspec.DecodeError, UnicodeDecodeError:
                head = _Head()
            meta = head.metadata
            kind = _BY_TYPE.get((head.api_version, head.kind))
            is_settled = kind in (CLAIM, SLICE) or (kind is POD and head.spec.node_name)
            if kind and is_settled and meta.resource_version and meta.name:
                self.manifests.append(Manifest(source, kind, meta.namespace, meta.name, True, raw))
                continue
            try:
                item = msgspec.json.decode(raw)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise ConfigError(f"items[{number}]", str(error)) from None
            self._add_object(implied | item if isinstance(item, dict) else item, source, f"items[{number}]")
        return True

    def _add_object(self, obj: Any, source: str, where: str) -> None:
        if isinstance(obj, list):
            raise ConfigError(
                where, "is not a Kubernetes object, but a list; make it the items of a kind: List"
            )
        if not isinstance(obj, dict):
            raise ConfigError(where, f"is not a Kubernetes object: {quoted(obj)}")
        if not obj:
            return
        for field in ("apiVersion", "kind"):
            if not isinstance(obj.get(field), str) or not obj[field]:
                raise ConfigError(where, f"needs the field {field}")
            if not _TYPE_FORMS[field].fullmatch(obj[field]):
                raise ConfigError(f"{where}: {field}", f"{quoted(obj[field])} has a stray character")
        version = obj["apiVersion"]
        kind = obj["kind"]
        if kind == "List" or (kind.endswith("List") and "items" in obj):
            if not isinstance(obj.get("items", 0), list | None):
                raise ConfigError(where, "a List needs a list in the field items")
            implied = _get_implied_type(version, kind)
            for i, item in enumerate(obj["items"] or ()):
                self._add_object(
                    implied | item if isinstance(item, dict) else item, source, f"{where}: items[{i}]"
                )
        elif row := _BY_TYPE.get((version, kind)):
            self.manifests.append(_make_manifest(obj, row, source, where, len(self.manifests)))
            if not len(self.manifests) % 500:
                self._progress(f"reading {source}: {len(self.manifests):,} objects")
        else:
            if not _EARLY_DEVICE_API.fullmatch(version):
                _reject_misspelt_type(version, kind, where)
            self._skip_object(version, kind)

    def _skip_object(self, version: str, kind: str) -> None:
        if kind == "KubeSchedulerConfiguration":
            self.passed_over[f"{kind} (pass it with --config)"] += 1
        elif kind in _KIND_NAMES:
            self.passed_over[f"{kind} of {version}"] += 1
        elif kind in _KINDS_AFFECTING_PODS or version.rpartition("/")[0] not in _KNOWN_GROUPS:
            self.passed_over[kind] += 1


def _get_implied_type(version: str, kind: str) -> dict[str, str]:
    """Return the apiVersion and kind of a typed list's items, which omit both."""
    return {} if kind == "List" else {"apiVersion": version, "kind": kind.removesuffix("List")}


def _reject_misspelt_type(version: str, kind: str, where: str) -> None:
    """Raise ConfigError if an unknown type is probably a misspelling of a supported one."""
    group = version.rpartition("/")[0]
    if kind in _KIND_NAMES:
        for row in READ:
            if row.name == kind and row is not CRD and not _is_third_party_kind(group, row):
                raise ConfigError(
                    where, f"apiVersion: a {kind} needs {row.api_version}, not {quoted(version)}"
                )
    elif group in _OTHER_KINDS and kind not in _OTHER_KINDS[group]:
        raise ConfigError(where, f"kind: {quoted(kind)} is unknown; {suggestion(kind, _KIND_NAMES)}")
    elif intended := _find_close_match(kind, tuple(row.name for row in READ if row.api_version == version)):
        raise ConfigError(where, f"kind: {quoted(kind)} is unknown; did you mean {intended!r}?")


def _is_third_party_kind(group: str, namesake: Resource) -> bool:
    """Other projects have a Job or a Service too, in a group of their own."""
    if "." not in group or group == namesake.group:
        return False
    # An add-on's kind may have a namesake in a group that is spelt much like its own, as scheduling.k8s.io
    # is like scheduling.x-k8s.io.
    if isinstance(namesake, Kind) and namesake.optional:
        return True
    return not _find_close_match(group, (namesake.group,))


@lru_cache(maxsize=256)
def _find_close_match(word: str, known: tuple[str, ...]) -> str | None:
    return closest(word, known, 0.85)


def _make_manifest(obj: dict[str, Any], kind: Resource, source: str, where: str, serial: int) -> Manifest:
    name, prefix, namespace = (
        get_nested(obj, "metadata", key) for key in ("name", "generateName", "namespace")
    )
    if not name and isinstance(prefix, str) and prefix:
        name = f"{prefix}{serial:05}"
    if name in (None, ""):
        raise ConfigError(f"{where}: {kind.name}", "needs the field metadata.name")
    for field, value in (("name", name), ("namespace", "" if namespace is None else namespace)):
        if not isinstance(value, str):
            raise ConfigError(
                f"{where}: {kind.name}: metadata.{field}", f"{quoted(value)} must be a string; quote it"
            )
        if not _NAME.fullmatch(value):
            raise ConfigError(f"{where}: {kind.name}: metadata.{field}", f"{quoted(value)} is not a name")
    stored = bool(get_nested(obj, "metadata", "resourceVersion"))
    return Manifest(source, kind, namespace or "", name, stored, obj)


def get_source_name(name: str) -> str:
    return "stdin" if name == "-" else name


def list_files(name: str, recursive: bool) -> Iterator[str]:
    if name == "-" or not os.path.isdir(name):
        yield name
        return
    entries = Path(name).rglob("*") if recursive else Path(name).glob("*")
    found = sorted(str(path) for path in entries if path.suffix.lower() in _SUFFIXES and not path.is_dir())
    if not found:
        raise ConfigError(name, f"holds no {', '.join(_SUFFIXES)} file" + ("" if recursive else "; try -R"))
    yield from found


def read_input_file(name: str) -> bytes:
    limit = MAX_YAML_BYTES if name.lower().endswith((".yaml", ".yml")) else MAX_BYTES
    chunks: list[bytes] = []
    size = 0
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            known = 0 if name == "-" else os.fstat(file.fileno()).st_size
            while max(size, known) <= limit and (chunk := file.read(max(known, _CHUNK))):
                if not chunks and not chunk[:1000].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
                    limit = MAX_YAML_BYTES
                chunks.append(chunk)
                size += len(chunk)
    except OSError as error:
        raise ConfigError("", f"cannot be read: {error.strerror}") from None
    if max(size, known) > limit:
        raise ConfigError("", f"is larger than the limit of {limit >> 20:,} MiB")
    return b"".join(chunks)

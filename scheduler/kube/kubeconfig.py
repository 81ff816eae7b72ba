"""Reads and merges kubeconfig files as kubectl does.

The `kubernetes` package takes the last file's current context where kubectl takes the first, which can be
another cluster.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import Struct, field

from scheduler.kube.errors import CredentialsError

_BASE64_FIELDS = ("certificate-authority-data", "client-certificate-data", "client-key-data")


class Extension(Struct):
    name: str = ""
    extension: Any = None


class Cluster(Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(Struct):
    name: str
    value: str = ""


class Exec(Struct, rename="camel"):
    command: str = ""
    api_version: str = ""
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    interactive_mode: str = ""
    provide_cluster_info: bool = False


class User(Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: dict[str, Any] = {}
    exec: Exec | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


@dataclass(frozen=True, slots=True, repr=False)
class Target:
    """One context, with its entries looked up and their paths made absolute."""

    context: str | None
    namespace: str
    cluster: Cluster
    user: User


class _Entry(Struct):
    name: str = ""
    cluster: Cluster = field(default_factory=Cluster)
    user: User = field(default_factory=User)
    context: _Context = field(default_factory=_Context)


class _File(Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


def read(paths: list[str], context: str | None) -> Target:
    """The first file to set the current context or a name wins."""
    listed = [Path(path) for path in paths if path]
    # kubectl takes `~` as it stands, and so goes on to the next file, which may be another cluster's.
    if len(listed) == 1:
        listed = [Path(os.path.expanduser(listed[0]))]
    files = []
    for path in filter(Path.exists, listed):
        try:
            files.append(_read_file(path))
        except CredentialsError as error:
            # Callers name the list, which for one file says it all.
            raise CredentialsError(f"{path}: {error}" if len(listed) > 1 else str(error)) from None
    if not files:
        raise CredentialsError("no such file; name one with --kubeconfig or KUBECONFIG")
    clusters = {entry.name: entry.cluster for file in reversed(files) for entry in file.clusters}
    users = {entry.name: entry.user for file in reversed(files) for entry in file.users}
    contexts = {entry.name: entry.context for file in reversed(files) for entry in file.contexts}

    name = context or next((file.current_context for file in files if file.current_context), "")
    if not name or name not in contexts:
        problem = f"no context is named {name!r}" if name else "no current-context is set, and no --context"
        raise CredentialsError(f"{problem}; it has {', '.join(sorted(contexts)) or 'none'}")
    chosen = contexts[name]
    if chosen.cluster not in clusters:
        raise CredentialsError(f"context {name!r}: no cluster is named {chosen.cluster!r}")
    return Target(name, chosen.namespace, clusters[chosen.cluster], users.get(chosen.user, User()))


def _read_file(path: Path) -> _File:
    try:
        document = _as_go_reads(_first_document(path.read_bytes()))
        # YAML reads an unquoted date as one, and to_builtins makes it text again.
        file = msgspec.convert(msgspec.to_builtins({} if document is None else document), _File)
    except OSError as error:
        raise CredentialsError(error.strerror) from None
    except yaml.MarkedYAMLError as error:
        # Its own text would quote the line, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise CredentialsError(f"line {line} is not valid YAML") from None
    except msgspec.ValidationError as error:
        raise CredentialsError(f"does not have the form of a kubeconfig ({error})") from None
    except yaml.YAMLError, ValueError, RecursionError:
        raise CredentialsError("is not valid YAML") from None
    for kind, entries in (("clusters", file.clusters), ("users", file.users), ("contexts", file.contexts)):
        names = set()
        for entry in entries:
            if entry.name in names:
                raise CredentialsError(f"two {kind} are named {entry.name!r}")
            names.add(entry.name)
            _resolve_paths(entry, path.absolute().parent)
    return file


def _first_document(data: bytes) -> Any:
    try:
        # PyYAML refuses JSON that is indented with tabs.
        return msgspec.json.decode(data)
    except ValueError:
        return next(yaml.safe_load_all(data), None)


def _as_go_reads(value: Any, key: Any = None) -> Any:
    """Null is a missing field, and kubectl itself writes `args: null`. Base64 may span lines."""
    if isinstance(value, dict):
        return {name: _as_go_reads(item, name) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_as_go_reads(item) for item in value]
    if isinstance(value, str) and key in _BASE64_FIELDS:
        return value.replace("\r", "").replace("\n", "")
    return value


def _resolve_paths(entry: _Entry, directory: Path) -> None:
    """A path is relative to the file that names it."""

    def resolved(path: str) -> str:
        return os.path.normpath(directory / path) if path else ""

    user = entry.user
    entry.cluster.certificate_authority = resolved(entry.cluster.certificate_authority)
    user.client_certificate = resolved(user.client_certificate)
    user.client_key = resolved(user.client_key)
    user.token_file = resolved(user.token_file)
    # A bare command is looked up in $PATH.
    if user.exec and os.sep in user.exec.command:
        user.exec.command = resolved(user.exec.command)

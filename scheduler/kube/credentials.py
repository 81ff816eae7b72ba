"""Where the API server is and who we are.

`load` and `refreshed` read files and may run an exec plugin: call them in a thread.
The `kubernetes` package is imported only where it is needed, since that takes a fifth of a second.
"""

import math
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scheduler.config.tls import ClientTLS, Pem
from scheduler.kube import exec_plugin, kubeconfig
from scheduler.kube.errors import CredentialsError
from scheduler.kube.kubeconfig import Cluster, Target, User
from scheduler.kube.proxy import proxy_for
from scheduler.model.addresses import is_host, is_http_url

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Source:
    """With no path: $KUBECONFIG, else the pod's service account, else ~/.kube/config."""

    kubeconfig: str | None = None
    context: str | None = None


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    # None for plain HTTP.
    tls: ssl.SSLContext | None
    tls_server_name: str | None
    proxy: str | None = field(repr=False)
    # Authorization and impersonation. Every request must carry them all.
    headers: Headers = field(repr=False)
    # The context's, or the pod's own.
    namespace: str
    # None for the pod's service account.
    context: str | None
    # When an exec plugin should run again, in seconds since the epoch.
    renew_at: float
    # Gives these credentials with the current token and certificates. Raises CredentialsError.
    refreshed: Callable[[], Credentials] = field(repr=False)

    @property
    def in_cluster(self) -> bool:
        return self.context is None


def load(source: Source) -> Credentials:
    path = source.kubeconfig or os.environ.get("KUBECONFIG")
    in_cluster = not path and not source.context and "KUBERNETES_SERVICE_HOST" in os.environ
    path = path or "~/.kube/config"
    origin = "the pod's service account" if in_cluster else f"kubeconfig {path}"
    # A file that is named after an EKS cluster has colons in its name.
    is_one_file = source.kubeconfig and os.path.exists(os.path.expanduser(path))
    paths = [path] if is_one_file else path.split(os.pathsep)
    with _blaming(origin):
        target = _service_account() if in_cluster else kubeconfig.read(paths, source.context)
    return _Login(target, origin if in_cluster else f"{origin}: context {target.context!r}").credentials()


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the `kubernetes` package raises all kinds
        raise CredentialsError(f"{origin}: {error}") from error


def _service_account() -> Target:
    from kubernetes.client import Configuration
    from kubernetes.config import incluster_config

    configuration: Any = Configuration()
    incluster_config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    token_file = Path(incluster_config.SERVICE_TOKEN_FILENAME)
    namespace_file = token_file.with_name("namespace")
    return Target(
        context=None,
        namespace=namespace_file.read_text().strip() if namespace_file.exists() else "",
        cluster=Cluster(server=configuration.host, certificate_authority=configuration.ssl_ca_cert),
        user=User(token_file=str(token_file)),
    )


class _Login:
    """Keeps what is costly to get again: the exec plugin's answer, and the TLS context."""

    def __init__(self, target: Target, origin: str) -> None:
        self._target = target
        self._origin = origin
        self._issued: exec_plugin.Issued | None = None
        self._tls: ClientTLS | None = None

    def credentials(self) -> Credentials:
        cluster = self._target.cluster
        user = self._target.user
        with _blaming(self._origin):
            server = _server(cluster)
            proxy = proxy_for(server, cluster.proxy_url)
            impersonation = _impersonation(user)
            authorization = _authorization(user)
            certificate = Pem(user.client_certificate_data, user.client_certificate)
            # One file may hold both, and a key with no certificate is ignored.
            key = certificate and (Pem(user.client_key_data, user.client_key) or certificate)
            renew_at = math.inf
            # As in kubectl, any other credential takes the plugin's place.
            if user.exec and not authorization and not certificate:
                if self._issued is None or time.time() >= self._issued.renew_at:
                    self._issued = exec_plugin.run(user.exec, cluster)
                authorization = _bearer(self._issued.token)
                certificate = self._issued.certificate
                key = self._issued.key
                renew_at = self._issued.renew_at
            return Credentials(
                server=server,
                tls=self._context(certificate, key) if server.lower().startswith("https") else None,
                tls_server_name=cluster.tls_server_name or None,
                proxy=proxy,
                headers=(("Authorization", authorization), *impersonation)
                if authorization
                else impersonation,
                namespace=self._target.namespace or "default",
                context=self._target.context,
                renew_at=renew_at,
                refreshed=self.credentials,
            )

    def _context(self, certificate: Pem, key: Pem) -> ssl.SSLContext:
        cluster = self._target.cluster
        if self._tls is not None and self._tls.certificate == certificate:
            self._tls.refresh()
        else:
            self._tls = ClientTLS(
                authority=Pem(cluster.certificate_authority_data, cluster.certificate_authority),
                certificate=certificate,
                key=key,
                verify=not cluster.insecure_skip_tls_verify,
            )
        return self._tls.context


def _server(cluster: Cluster) -> str:
    # An API server takes no password from its URL, and the URL appears in logs and pods' conditions.
    server = re.sub(r"(?<=//)[^/]*@", "", cluster.server, count=1).rstrip("/")
    if not is_http_url(server):
        raise CredentialsError(f"server {server!r} is not an http or https URL")
    if cluster.tls_server_name and not is_host(cluster.tls_server_name):
        raise CredentialsError(f"tls-server-name {cluster.tls_server_name!r} is not a host name")
    has_authority = cluster.certificate_authority or cluster.certificate_authority_data
    if has_authority and cluster.insecure_skip_tls_verify and server.lower().startswith("https"):
        raise CredentialsError("a certificate-authority cannot be given with insecure-skip-tls-verify")
    return server


def _authorization(user: User) -> str:
    if user.token or user.token_file:
        return _bearer(_token(user))
    if user.auth_provider or user.username:
        return _from_package(user)
    return ""


def _token(user: User) -> str:
    """As in kubectl, `token` only stands in for a `tokenFile` that gives none."""
    if not user.token_file:
        return user.token
    try:
        if token := Path(user.token_file).read_text("latin-1").strip():
            return token
        problem: str | None = "is empty"
    except OSError as error:
        problem = error.strerror
    if not user.token:
        raise CredentialsError(f"tokenFile {user.token_file}: {problem}")
    return user.token


def _bearer(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise CredentialsError("the token holds characters that cannot go in a header")
    return f"Bearer {token}" if token else ""


def _from_package(user: User) -> str:
    """A password, or an auth-provider's token. The package keeps a token that it renews in the entry."""
    from kubernetes.client import Configuration
    from kubernetes.config import kube_config

    if user.auth_provider:
        entry: dict[str, Any] = {"auth-provider": user.auth_provider}
    else:
        entry = {"username": user.username, "password": user.password}
    config = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": entry}],
    }
    configuration: Any = Configuration()
    package: Any = kube_config
    package.KubeConfigLoader(config, active_context="only").load_and_set(configuration)
    scheme, _, secret = configuration.api_key.get("BearerToken", "").partition(" ")
    if not secret:
        raise CredentialsError(f"the auth-provider {user.auth_provider.get('name')!r} gave no credentials")
    return _bearer(secret) if scheme == "Bearer" else f"{scheme} {secret}"


def _impersonation(user: User) -> Headers:
    headers = [("Impersonate-Group", group) for group in user.as_groups]
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    for key, values in user.as_user_extra.items():
        headers += ((f"Impersonate-Extra-{quote(key, safe='').lower()}", value) for value in values)
    if user.as_user.strip():
        headers.append(("Impersonate-User", user.as_user))
    elif headers or user.as_user:
        # The API server takes a blank name as no impersonation, which would leave us all our own rights.
        raise CredentialsError("`as` must name a user; as-uid, as-groups and as-user-extra need it too")
    for _, value in headers:
        if not value.isprintable():
            raise CredentialsError(f"cannot impersonate {value!r}: it cannot go in a header")
    return tuple(headers)

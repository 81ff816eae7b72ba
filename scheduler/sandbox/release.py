"""Starts the sandbox's Berth, and leaves in the cluster what an installation would.

That is the CRDs, and a Deployment and ConfigMap by which `explain`, `status` and `ui` find the configuration.
"""

from collections.abc import Sequence
from pathlib import Path

import yaml

from scheduler.config.documents import decode_text
from scheduler.config.load import DEFAULT_NAME, DEFAULT_SCHEDULER, KIND
from scheduler.config.schema import API_VERSION
from scheduler.sandbox.api import Object
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.manifests import load, read_manifests
from scheduler.sandbox.processes import Process

# Copies of the chart's, since a wheel has no chart. A test keeps them equal.
CRDS = Path(__file__).with_name("crds")
# The chart's names all start with "berth", so no release can take this one.
_NAME = "sandbox-berth"
# Where a Berth that runs outside the cluster keeps its Lease. A pod keeps it in its own namespace.
_NAMESPACE = "kube-system"
# Helm refuses to install an object that exists, unless it is marked as the release's own.
_HELM_LABELS = {"app.kubernetes.io/managed-by": "Helm"}
_HELM_ANNOTATIONS = {"meta.helm.sh/release-name": "berth", "meta.helm.sh/release-namespace": "berth-system"}


def install(
    plane: ControlPlane, *, config: Path | None = None, plugins: Sequence[Path] = (), quotas: bool = False
) -> Process:
    """Berth, ready. `quotas` turns them on in the configuration that is used when there is no `config`."""
    _create_crds(plane)
    if config is None:
        config = plane.directory / "config.yaml"
        config.write_text(yaml.safe_dump(_own_config(quotas)))
    flags = plugin_flags(plugins)
    berth = plane.start_berth("--config", config, *flags)
    # Berth has accepted the file by now, so it can be decoded.
    load(plane.api, _record(decode_text(config.read_bytes()), flags))
    return berth


def plugin_flags(plugins: Sequence[Path]) -> list[str]:
    return [f"--plugin={path.absolute()}" for path in plugins]


def _create_crds(plane: ControlPlane) -> None:
    for path in sorted(CRDS.glob("*.yaml")):
        (crd,) = read_manifests(path)
        crd["metadata"].setdefault("labels", {}).update(_HELM_LABELS)
        crd["metadata"].setdefault("annotations", {}).update(_HELM_ANNOTATIONS)
        plane.api.create(crd)
    plane.wait_for_crds()


def _own_config(quotas: bool) -> Object:
    """No kube-scheduler runs here, so Berth also takes the pods that name no scheduler, as the chart's do."""
    plugins = {"plugins": {"preFilter": {"enabled": [{"name": "CapacityScheduling"}]}}} if quotas else {}
    profiles = [{"schedulerName": name, **plugins} for name in (DEFAULT_NAME, DEFAULT_SCHEDULER)]
    return {"apiVersion": API_VERSION, "kind": KIND, "profiles": profiles}


def _record(config: str, flags: Sequence[str]) -> list[Object]:
    """The Deployment has no replicas: the Berth that it describes is a process on this machine."""
    labels = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/instance": _NAME}
    metadata = {"name": _NAME, "namespace": _NAMESPACE, "labels": labels}
    container = {
        "name": "berth",
        "image": "berth",
        "args": ["run", "--config=/etc/berth/config.yaml", *flags],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/berth"}],
    }
    pod = {"containers": [container], "volumes": [{"name": "config", "configMap": {"name": _NAME}}]}
    spec = {
        "replicas": 0,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": config}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec},
    ]

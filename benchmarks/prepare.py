"""Creates a scenario's objects once, and keeps etcd's data for every later run."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks import progress
from benchmarks.observe import count_objects, wait_until
from benchmarks.workloads import MEASURED
from scheduler.sandbox.binaries import KUBERNETES_VERSION
from scheduler.sandbox.control_plane import ControlPlane
from tests.support import etcd

_MAX_KEPT = 60


@dataclass(frozen=True)
class Layer:
    """Objects that can be created in any order."""

    name: str
    objects: Callable
    # How many pods the controller manager will make for them.
    makes_pods: int = 0
    # Write them straight to etcd, which is quicker and keeps their status.
    stored: bool = False
    # Takes the control plane, and is called once the objects are there.
    # The cache's hash does not cover it, so rename the layer when its effect changes.
    then: Callable | None = None


def default_cache():
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth" / "bench"


def prepare(layers, cache):
    """The folder of etcd's data with all the layers in it. Each is named by a hash of its contents."""
    cache.mkdir(parents=True, exist_ok=True)
    digest, below = hashlib.sha256(KUBERNETES_VERSION.encode()), None
    for layer in layers:
        for obj in layer.objects():
            digest.update(msgspec.json.encode(obj))
        directory = cache / f"etcd-{layer.name}-{digest.hexdigest()[:16]}"
        if not directory.is_dir():
            _build(layer, below, directory)
        os.utime(directory)
        below = directory
    for unused in sorted(cache.glob("etcd-*"), key=os.path.getmtime)[:-_MAX_KEPT]:
        shutil.rmtree(unused)
    return below


def _build(layer, below, directory):
    progress.say(f"  creating {layer.name} (kept for later runs)")
    with ControlPlane(etcd_data=below) as plane, tempfile.TemporaryDirectory(dir=directory.parent) as staging:
        if layer.stored:
            etcd.store(plane, _counted(layer.objects()))
        else:
            plane.api.create_all(_counted(layer.objects()))
        if layer.then:
            layer.then(plane)
        # A definition saved before it is established is not served after the restart.
        plane.wait_for_crds()
        if layer.makes_pods:
            controllers = plane.start_controller_manager(["deployment", "replicaset"])
            wait_until(
                lambda: count_objects(plane.api, "Pod", MEASURED) >= layer.makes_pods,
                "the controller manager's pods",
                controllers,
                time.monotonic() + 300,
            )
            controllers.kill()
        # The folder appears by a rename, so one that exists is complete.
        plane.save_etcd_data(Path(staging, "data"))
        Path(staging, "data").rename(directory)


def _counted(objects):
    for count, obj in enumerate(objects):
        if count:
            progress.tick(f"{count:,} objects")
        yield obj

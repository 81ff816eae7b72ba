"""Finds the control plane's programs: in KUBEBUILDER_ASSETS, or else fetched once from conda-forge."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from pathlib import Path

from scheduler.sandbox.errors import MissingExtra, SandboxError

KUBERNETES_VERSION = "1.34.3"
_ETCD_VERSION = "3.4.16"


def find_program(name: str, kubernetes_version: str = KUBERNETES_VERSION) -> Path:
    """The path of etcd, kubectl, kube-apiserver, kube-controller-manager or kube-scheduler."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if not Path(assets).is_dir():
            raise SandboxError(f"KUBEBUILDER_ASSETS: {assets} is not a folder")
        # The usual bundle has no controller manager or scheduler, so those may still be fetched.
        if (path := Path(assets, name)).is_file():
            return path.absolute()
    if name == "etcd":
        return fetch("etcd", _ETCD_VERSION) / name
    return fetch("kubernetes-client" if name == "kubectl" else "kubernetes-server", kubernetes_version) / name


def fetch(package: str, version: str, *beside: str) -> Path:
    """The `bin` folder of a conda-forge package, downloaded on first use. Callers may run concurrently.

    `beside` are more packages for the same folder, each as NAME==VERSION. They are not part of its name.
    """
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)+", version):
        raise SandboxError(f"{version!r} is not a version of {package}: write it like {KUBERNETES_VERSION}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "berth"
    prefix = cache / f"{package}-{version}"
    if not prefix.is_dir():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not prefix.is_dir():
                    _install(package, version, beside, prefix)
        except OSError as error:
            raise SandboxError(f"cannot write to {cache}: {error.strerror}; set XDG_CACHE_HOME") from error
    return prefix / "bin"


def _install(package: str, version: str, beside: tuple[str, ...], prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise MissingExtra("py-rattler") from error

    # The prefix appears by a rename, so one that exists is complete. The lock makes this name ours.
    staging = prefix.with_name("staging")
    shutil.rmtree(staging, ignore_errors=True)

    async def download() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{package}=={version}", *beside],
            gateway=rattler.Gateway(cache_dir=prefix.with_name("index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            target_prefix=staging / "prefix",
            alternative_target_prefix=prefix,
            cache_dir=staging / "packages",
            show_progress=sys.stderr.isatty(),
        )

    print(f"Fetching {package} {version} into {prefix.parent} (once)", file=sys.stderr, flush=True)
    try:
        asyncio.run(download())
        (staging / "prefix").rename(prefix)
    except Exception as error:  # rattler's exceptions share no base class
        raise SandboxError(
            f"cannot fetch {package} {version} from conda-forge: {str(error).strip()}\n"
            "Check the version and the network, or point KUBEBUILDER_ASSETS at a folder of the programs."
        ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)

"""Builds the image and runs it as the chart would. `make image-test` runs this; `make test` does not."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from deploy.generate import DEPLOY, NAMESPACE, VERSION
from scheduler.sandbox.binaries import fetch
from scheduler.sandbox.processes import ProcessGroup, free_port
from tests.support import make_node, make_pod, scraping

pytestmark = pytest.mark.timeout(1200)

_NEEDS = (
    "make image-test needs root and buildah, and also debootstrap unless BASE names a base image. "
    "On Debian: apt-get install buildah debootstrap"
)
_CERTIFICATES = "/etc/ssl/certs"
_SUITE = "trixie"
_PYTHON_VERSION = "3.14.8"


@pytest.fixture
def buildah(tmp_path):
    """The command, with a store of its own and settings that work inside a container."""
    needed = ["buildah"] if os.environ.get("BASE") else ["buildah", "debootstrap"]
    if os.geteuid() or not all(map(shutil.which, needed)):
        pytest.fail(_NEEDS, pytrace=False)
    store = tmp_path / "store"
    yield ["buildah", f"--root={store}/root", f"--runroot={store}/run", "--storage-driver=vfs"]
    shutil.rmtree(store, ignore_errors=True)


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def innermost(pid):
    """The container's process, below buildah's helpers. buildah does not pass SIGTERM on to it."""
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                return innermost(int(status.parent.name))
    return pid


def debian_base(buildah):
    """A base image made from apt's mirror, so that no image registry is needed.

    Debian has no Python 3.14, so conda-forge's goes into /usr/local, where the official image has its own.
    """
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth" / f"debian-{_SUITE}"
    if not root.is_dir():
        staging = root.with_name("debian-staging")
        shutil.rmtree(staging, ignore_errors=True)
        mirror = os.environ.get("DEBIAN_MIRROR", "").split()
        output("debootstrap", "--variant=minbase", "--include=ca-certificates", _SUITE, staging, *mirror)
        staging.rename(root)
    python_prefix = fetch("python", _PYTHON_VERSION, "python_abi 3.14.* *_cp314").parent
    container = output(*buildah, "from", "scratch")
    output(*buildah, "add", container, root, "/")
    for directory in ("bin", "lib"):
        output(*buildah, "add", container, python_prefix / directory, f"/usr/local/{directory}")
    output(*buildah, "commit", "--rm", "--quiet", container, "berth-base")
    return "localhost/berth-base"


def build(buildah):
    flags = [f"--build-arg=BASE={os.environ.get('BASE') or debian_base(buildah)}"]
    flags += [f"--build-arg={name}" for name in ("PIP_INDEX_URL", "PIP_CERT") if name in os.environ]
    if os.environ.get("PIP_CERT", "").startswith(_CERTIFICATES):
        flags.append(f"--volume={_CERTIFICATES}:{_CERTIFICATES}:ro")
    subprocess.run(
        [*buildah, "build", "--isolation=chroot", "--tag=berth", *flags, DEPLOY.parent], check=True
    )
    print(output(*buildah, "images"))
    return output(*buildah, "from", "--pull-never", "localhost/berth")


def test_the_image_schedules_with_in_cluster_credentials(buildah, cluster, install, tmp_path):
    container, release = build(buildah), install()
    secrets, empty = tmp_path / "secrets", tmp_path / "empty"
    account = secrets / "kubernetes.io" / "serviceaccount"
    account.mkdir(parents=True)
    empty.mkdir()
    (account / "token").write_text(release.token())
    (account / "namespace").write_text(NAMESPACE)
    (account / "ca.crt").write_bytes(cluster.plane.credentials.ca_file.read_bytes())
    mounts = {
        # Mounted any deeper, the folders that buildah makes on the way would be closed to our user.
        "/run/secrets": secrets,
        release.mount_config(tmp_path / "config"): tmp_path / "config",
        # buildah has no read-only root, so cover the folders that anyone may write to.
        **dict.fromkeys(("/tmp", "/var/tmp", "/run/lock", "/dev/shm"), empty),
    }
    host, port = cluster.plane.server.removeprefix("https://").split(":")
    run = [
        *(*buildah, "run", "--isolation=chroot", "--cap-drop=ALL"),
        *(f"--volume={source}:{target}:ro" for target, source in mounts.items()),
        *(f"--env=KUBERNETES_SERVICE_HOST={host}", f"--env=KUBERNETES_SERVICE_PORT={port}"),
        *(container, "--"),
    ]

    def shell(script):
        return output(*run, "sh", "-c", f"{script} 2>/dev/null; true")

    assert shell("id -u") == str(release.pod_spec()["securityContext"]["runAsUser"])
    assert shell("berth --version") == f"berth {VERSION}"
    assert shell("python --version").startswith("Python 3.14.")
    assert shell("find / -xdev -writable '(' -type f -o -type d ')'") == ""
    assert shell("ls /opt/berth/bin/pip /src /tools") == ""
    imports = shell("python -v -c 'import kopf, scheduler.cli.run' 2>&1 | cat")
    assert "scheduler/cli/__pycache__/run" in imports
    assert re.findall(r"code object from (\S+\.py)$", imports, re.MULTILINE) == []
    pins = set((DEPLOY.parent / "constraints.txt").read_text().lower().replace("-", "_").split())
    installed = shell("ls /opt/berth/lib/*/site-packages").lower()
    found = {f"{name}=={number}" for name, number in re.findall(r"(\w+)-(\S+)\.dist-info", installed)}
    assert [pin.partition("==")[0] for pin in found - pins] == ["berth_scheduler"]

    entrypoint = output(*buildah, "inspect", "--format={{index .OCIv1.Config.Entrypoint 0}}", container)
    arguments = [*release.pod_spec()["containers"][0]["args"], "--bind-address=127.0.0.1"]
    with closing(ProcessGroup()) as group:
        port = free_port()
        berth = group.start(
            "berth", [*run, entrypoint, *arguments, f"--port={port}"], url=f"https://127.0.0.1:{port}"
        )
        try:
            berth.wait_until(lambda: "took the lease" in berth.log())
            cluster.create(make_node("n"), make_pod("plain"), make_pod("packed", schedulerName="bin-packing"))
            assert cluster.wait_bound("plain") == "n"
            cluster.kubectl("apply", "-f", DEPLOY / "profiles" / "bin-packing.yaml")
            assert cluster.wait_bound("packed") == "n"
            assert scraping.fetch(berth, "/metrics")[0] == 401
            assert scraping.metric(release.as_metrics_reader(berth), "berth_build_info", version=VERSION) == 1
            assert not re.search(r'"level":"(warning|error|critical)"', berth.log())
            os.kill(innermost(berth.pid), signal.SIGTERM)
            assert berth.wait() == 0
            assert "released the lease" in berth.log()
        finally:
            print(berth.log())

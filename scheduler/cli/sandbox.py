"""`berth sandbox`: a real local control plane with Berth on it, to play with or to watch a demo."""

import argparse
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from scheduler.cli.plugin_flag import add_plugin_flag
from scheduler.cli.streams import complain
from scheduler.sandbox import gpus, release
from scheduler.sandbox.binaries import KUBERNETES_VERSION
from scheduler.sandbox.busy import make_busy
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.demo import PENDING_POD, run_demo
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.manifests import make_linux_node
from scheduler.sandbox.processes import Process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument(
        "--nodes", type=_count, default=5, metavar="N", help="how many nodes to make (default: %(default)s)"
    )
    cluster.add_argument(
        "--demo", action="store_true", help="schedule example workloads on a mixed cluster, report, and exit"
    )
    cluster.add_argument(
        "--busy", action="store_true", help="make a busy GPU cluster, with teams, gangs and stuck pods"
    )
    parser.add_argument(
        "--gpu-nodes",
        type=_count,
        default=0,
        metavar="N",
        help=f"also make N nodes that publish GPUs as ResourceSlices, of the DeviceClass {gpus.CLASS}",
    )
    parser.add_argument("--config", type=_file, metavar="FILE", help="a KubeSchedulerConfiguration for Berth")
    add_plugin_flag(parser)
    parser.add_argument(
        "--kubernetes-version",
        default=KUBERNETES_VERSION,
        metavar="VERSION",
        help="the control plane's version (default: %(default)s)",
    )


def main(args: argparse.Namespace) -> int:
    if args.demo and args.gpu_nodes:
        complain("berth sandbox: argument --gpu-nodes: not allowed with argument --demo")
        return 2
    plugins = [Path(each) for each in args.plugin]
    for path in plugins:
        if not path.exists():
            complain(f"berth sandbox: argument --plugin: {str(path)!r} is not a file or folder")
            return 2
    # SIGINT too, which a shell leaves ignored for what it starts in the background.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    print("Starting etcd, kube-apiserver, kube-controller-manager and Berth.", flush=True)
    ending = ""
    try:
        with ControlPlane(
            kubernetes_version=args.kubernetes_version, controller_manager=True, kubelet=True
        ) as plane:
            berth = release.install(plane, config=args.config, plugins=plugins, quotas=args.busy)
            # With these, other commands judge as this Berth does.
            flags = ["--kubeconfig", str(plane.kubeconfig), *release.plugin_flags(plugins)]
            if args.demo:
                run_demo(plane.api, berth)
                ending = _explained(PENDING_POD, flags)
            else:
                _populate(plane, berth, args)
                _serve(plane, berth, flags, args.gpu_nodes)
    except SandboxError as error:
        complain(f"berth sandbox: {error}")
        return 1
    print(f"\nStopped the sandbox and removed its files.\n{ending}", end="")
    return 0


def _explained(pod: str, flags: list[str]) -> str:
    command = [sys.executable, "-m", "scheduler", "explain", pod, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SandboxError(done.stderr.strip())
    return f"\n$ berth explain {pod}\n{done.stdout}"


def _populate(plane: ControlPlane, berth: Process, args: argparse.Namespace) -> None:
    if args.busy:
        print("Making nodes, teams and their work.", flush=True)
        make_busy(plane.api, berth)
    else:
        plane.api.create_all(
            make_linux_node(f"node-{i + 1}", zone=f"zone-{'abc'[i % 3]}") for i in range(args.nodes)
        )
    if args.gpu_nodes:
        gpus.offer(plane.api, args.gpu_nodes)


def _command(*arguments: str) -> str:
    """For a terminal that does not have this environment on its PATH."""
    script = Path(sysconfig.get_path("scripts"), "berth")
    program = [str(script)] if script.is_file() else [sys.executable, "-m", "scheduler"]
    return shlex.join([*program, *arguments])


def _serve(plane: ControlPlane, berth: Process, flags: list[str], gpu_nodes: int) -> None:
    nodes = len(plane.api.list("Node"))
    instructions = f"""
The sandbox is ready, with {nodes} node{"" if nodes == 1 else "s"}. In another terminal:

  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}
  export PATH={shlex.quote(str(plane.program("kubectl").parent))}:"$PATH"
  kubectl get nodes{",deviceclasses,resourceslices" if gpu_nodes else ""}

To see what waits and why, in the terminal or in a browser:

  {_command("status", *flags)}
  {_command("ui", *flags)}

Berth's log:      {berth.log_path}
Berth's metrics:  {berth.url}/metrics

Press Ctrl-C to stop."""
    try:
        print(instructions, flush=True)
        while True:
            for process in (plane.etcd, plane.api_server, plane.controller_manager, plane.kubelet, berth):
                process.check_running()
            time.sleep(0.5)
    except KeyboardInterrupt:
        return


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file")
    return Path(text)

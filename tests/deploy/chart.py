"""Drives Helm, and turns an installed Deployment into the process that a kubelet would start."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import urllib3
import yaml

from deploy.generate import CHART, NAMESPACE, helm_program
from tests.support.scraping import Endpoint, fetch

# `helm package` of the chart at commit 436db24, the last release before 0.2.0.
RELEASED_CHART = Path(__file__).with_name("berth-0.1.0.tgz")
EVERYTHING = {
    option: {"enabled": True}
    for option in ("serviceMonitor", "alerts", "dashboard", "networkPolicy", "flowSchema")
}


class HelmError(Exception):
    pass


def helm(*arguments, values=None, plane=None):
    command, env = [helm_program(), *arguments], dict(os.environ)
    if values is not None:
        command.append("--values=-")
    if plane is not None:
        env |= {"KUBECONFIG": str(plane.kubeconfig), "KUBECACHEDIR": str(plane.directory / "helm")}
    done = subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True)
    if done.returncode:
        raise HelmError(done.stderr)
    return done.stdout


def render(values=None, name="berth", flags=()):
    """The objects that `helm install` creates."""
    return _run_template(name, values, "--no-hooks", *flags)


def render_hooks(values=None, name="berth"):
    objects = _run_template(name, values)
    return [obj for obj in objects if "helm.sh/hook" in obj["metadata"].get("annotations", {})]


def _run_template(name, values, *flags):
    text = helm("template", name, CHART, "-n", NAMESPACE, *flags, values=values)
    return [obj for obj in yaml.safe_load_all(text) if obj]


def only(objects, kind, name=None):
    (found,) = (obj for obj in objects if obj["kind"] == kind and name in (None, obj["metadata"]["name"]))
    return found


def read_secret(cluster, name):
    data = cluster.api.get("Secret", name, NAMESPACE).get("data", {})
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


class Release:
    def __init__(self, cluster, supervise, name="berth"):
        self.name, self._cluster, self._supervise = name, cluster, supervise

    def helm(self, verb, *arguments, values=None):
        return helm(verb, self.name, *arguments, "-n", NAMESPACE, values=values, plane=self._cluster.plane)

    def objects(self, kind):
        return self._cluster.api.list(kind, labelSelector=f"app.kubernetes.io/instance={self.name}")

    def pod_spec(self):
        (deployment,) = self.objects("apps/v1/Deployment")
        return deployment["spec"]["template"]["spec"]

    def token(self, suffix=""):
        account = self.pod_spec()["serviceAccountName"] + suffix
        return self._cluster.kubectl("create", "token", account, "-n", NAMESPACE).strip()

    def as_metrics_reader(self, process):
        return Endpoint(process.url, self.token("-metrics-reader"))

    def mount_config(self, directory, volume_name="config", spec=None):
        """Write a volume's files to `directory`, and return the path where the container sees them."""
        spec = spec or self.pod_spec()
        (volume,) = (each for each in spec["volumes"] if each["name"] == volume_name)
        (mount,) = (each for each in spec["containers"][0]["volumeMounts"] if each["name"] == volume_name)
        directory.mkdir(exist_ok=True)
        if "secret" in volume:
            data = read_secret(self._cluster, volume["secret"]["secretName"])
        else:
            data = self._cluster.api.get("ConfigMap", volume["configMap"]["name"], NAMESPACE)["data"]
        for name, text in data.items():
            (directory / name).write_text(text)
        return mount["mountPath"]

    def start(self, wait=True, pod=None):
        """With a pod's arguments, ConfigMap and token, or the Deployment's. Only the address differs."""
        plane = self._cluster.plane
        spec, name = (pod["spec"], pod["metadata"]["name"]) if pod else (self.pod_spec(), self.name)
        command, *arguments = spec["containers"][0]["args"]
        assert command == "run"
        arguments = [each for each in arguments if not each.startswith(("--bind-address=", "--port="))]
        for volume in spec["volumes"]:
            directory = plane.directory / f"{volume['name']}-{name}"
            path = self.mount_config(directory, volume["name"], spec)
            arguments = [re.sub(f"={re.escape(path)}(?=/|$)", f"={directory}", each) for each in arguments]
        kubeconfig = plane.write_kubeconfig(token=self.token())
        process = self._supervise(plane.start_berth(*arguments, kubeconfig=kubeconfig, wait=False))
        probe = spec["containers"][0]["readinessProbe"]["httpGet"]
        process.url = process.url.replace("http", probe["scheme"].lower(), 1)
        if wait:
            process.wait_until(lambda: is_ready(process))
        return process


def is_ready(process):
    """Probe as the kubelet does: with no token, and without verifying the certificate."""
    try:
        return fetch(process, "/readyz")[0] == 200
    except urllib3.exceptions.HTTPError:
        return False

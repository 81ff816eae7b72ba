"""Copies the package's version into the chart, then renders the chart's defaults into this directory.

Run it with `make manifests`.
"""

import re
import subprocess
import tomllib
from pathlib import Path

import yaml

from scheduler.sandbox.binaries import fetch

DEPLOY = Path(__file__).parent
CHART = DEPLOY.parent / "charts" / "berth"
NAMESPACE = "berth-system"
VERSION = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]

_HEADER = "# Generated from charts/berth by `make manifests`.\n"


def helm_program():
    return fetch("kubernetes-helm", "4.2.0") / "helm"


def write_chart_version():
    path = CHART / "Chart.yaml"
    path.write_text(re.sub(r"(?m)^(version|appVersion): .*", rf"\1: {VERSION}", path.read_text()))


def generate():
    """The text of each file, by name."""
    command = [helm_program(), "template", "berth", CHART, "--namespace", NAMESPACE, "--include-crds"]
    # kubectl ignores Helm's hook annotations, so it would run the post-delete Job at apply time.
    command.append("--no-hooks")
    rendered = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    objects = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}]
    crds, files = [], {}
    for obj in filter(None, yaml.safe_load_all(rendered)):
        if obj["kind"] == "CustomResourceDefinition":
            crds.append(obj)
        elif obj["kind"] == "ConfigMap":
            # kustomize makes the ConfigMap, under a name that changes with its content and so rolls the pods.
            files |= obj["data"]
        else:
            objects.append(_without_helm(obj))
    files["crds.yaml"] = yaml.safe_dump_all(crds, sort_keys=False, width=110)
    files["berth.yaml"] = yaml.safe_dump_all(objects, sort_keys=False, width=110)
    return {name: _HEADER + text for name, text in files.items()}


def _without_helm(obj):
    del obj["metadata"]["labels"]["app.kubernetes.io/managed-by"]
    if obj["kind"] == "Deployment":
        template = _without_helm(obj["spec"]["template"] | {"kind": "Pod"})
        del template["metadata"]["annotations"]
        template["spec"]["volumes"][0]["configMap"]["name"] = "berth-config"  # as in kustomization.yaml
    return obj


if __name__ == "__main__":
    write_chart_version()
    for name, text in generate().items():
        (DEPLOY / name).write_text(text)

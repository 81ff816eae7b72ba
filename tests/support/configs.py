import json


def write_config(directory, **fields):
    """A configuration file with these fields. Returns the arguments that give it to `berth run`."""
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    path = directory / "config.json"
    path.write_text(json.dumps(header | fields))
    return "--config", str(path)

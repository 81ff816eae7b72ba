"""Runs a release's pods as processes, so that a rollout depends on whether Berth really gets ready."""

from tests.deploy.chart import NAMESPACE, is_ready
from tests.support import wait_for

_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Replicas:
    """A kubelet for those pods. It acts only while a test waits in `until`, and restarts nothing."""

    def __init__(self, cluster, release):
        self._api, self._release = cluster.api, release
        # By pod name.
        self.processes = {}

    def until(self, check, what):
        def synced():
            for pod in self._release.objects("Pod"):
                if "nodeName" in pod["spec"]:
                    self._sync(pod)
            return check()

        return wait_for(synced, what, timeout=90, pause=0.1)

    def roll_out(self):
        """Returns the names of the pods, once all are new and ready."""

        def finished():
            (deployment,) = self._release.objects("apps/v1/Deployment")
            status, pods = deployment["status"], self._release.objects("Pod")
            counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
            is_seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
            is_whole = counts | {len(pods)} == {deployment["spec"]["replicas"]}
            return is_seen and is_whole and {pod["metadata"]["name"] for pod in pods}

        return self.until(finished, "the rollout")

    def _sync(self, pod):
        name = pod["metadata"]["name"]
        process = self.processes.get(name)
        if "deletionTimestamp" in pod["metadata"]:
            if process:
                self.processes.pop(name).stop()
            self._api.delete("Pod", name, NAMESPACE)
        elif process is None:
            self.processes[name] = self._release.start(wait=False, pod=pod)
        elif pod["status"]["phase"] == "Pending" and is_ready(process):
            self._api.set_status("Pod", name, NAMESPACE, status=_READY)

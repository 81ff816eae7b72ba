"""Runs the chart's post-delete Job, since the test control plane has no kubelet that runs containers."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from tests.deploy.chart import NAMESPACE
from tests.support import wait_for

JOB = "batch/v1/Job"


@contextmanager
def hold_hook(cluster, uninstall):
    """Call `uninstall` in a thread, and yield the Job that Helm waits for.

    On exit, run the Job's command, store its result in the Job's status, and wait for `uninstall`.
    """
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(uninstall)

        def find_jobs():
            assert not future.done(), f"helm uninstall ran no hook: {future.result()}"
            return cluster.api.list(JOB, NAMESPACE, labelSelector="app.kubernetes.io/name=berth-unfence")

        (job,) = wait_for(find_jobs, "the hook's Job", timeout=90, pause=0.1)
        has_succeeded = False
        try:
            yield job
            has_succeeded = _run_container(cluster, job)
        finally:
            _finish_job(cluster, job, has_succeeded)
        future.result()


def run_with_hook(cluster, uninstall):
    with hold_hook(cluster, uninstall):
        pass


def create_job_token(cluster, job):
    account = job["spec"]["template"]["spec"]["serviceAccountName"]
    return cluster.kubectl("create", "token", account, "-n", NAMESPACE).strip()


def _run_container(cluster, job):
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert "command" not in container, "the image's entrypoint is berth"
    kubeconfig = cluster.plane.write_kubeconfig(token=create_job_token(cluster, job))
    command = [Path(sys.executable).with_name("berth"), *container["args"], f"--kubeconfig={kubeconfig}"]
    return subprocess.run(command, timeout=job["spec"]["activeDeadlineSeconds"]).returncode == 0


def _finish_job(cluster, job, has_succeeded):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    if has_succeeded:
        status, types = {"succeeded": 1, "completionTime": now}, ("SuccessCriteriaMet", "Complete")
    else:
        status, types = {"failed": 1}, ("FailureTarget", "Failed")
    status |= {"startTime": now, "conditions": [{"type": each, "status": "True"} for each in types]}
    cluster.api.set_status(JOB, job["metadata"]["name"], NAMESPACE, status=status)

"""What tests share: builders of manifests, waiting, and a view of the cluster under test."""

from scheduler.sandbox.manifests import make_node
from tests.support.builders import make_container, make_deployment, make_pod
from tests.support.waiting import wait_for, wait_logged

__all__ = ["make_container", "make_deployment", "make_node", "make_pod", "wait_for", "wait_logged"]

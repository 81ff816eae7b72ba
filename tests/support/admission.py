"""Admission policies that refuse Bindings and deletions."""

from contextlib import contextmanager

from scheduler.sandbox.api import identify
from scheduler.sandbox.errors import ApiError
from tests.support.waiting import wait_for


@contextmanager
def refusing_binds(api, pattern, *, example):
    """For pods whose name matches the pattern, as the example does. The answer is "not today"."""
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "no-binds"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    check = {"expression": f"!object.metadata.name.matches('{pattern}')", "message": "not today"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    binding = {"policyName": "no-binds", "validationActions": ["Deny"]}
    objects = [
        header | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]

    def in_force():
        probe = {"metadata": {"name": example}, "target": {"name": "nowhere"}}
        try:
            api.request("POST", api.path("Pod", example, "default", "binding"), probe)
        except ApiError as error:
            return "not today" in str(error)

    api.create_all(objects)
    try:
        wait_for(in_force, "the policy to take effect", timeout=120)
        yield
    finally:
        for obj in objects:
            api.delete(*identify(obj))


@contextmanager
def refusing_deletion(api, name, namespace):
    """For the pod `name`, which must exist in `namespace`. The answer is "it must stay"."""
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "undeletable"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}
    check = {"expression": f"oldObject.metadata.name != '{name}'", "message": "it must stay"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    binding = {"policyName": "undeletable", "validationActions": ["Deny"]}
    objects = [
        header | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]

    def in_force():
        try:
            api.request("DELETE", api.path("Pod", name, namespace), {"dryRun": ["All"]})
        except ApiError as error:
            return "it must stay" in str(error)

    api.create_all(objects)
    try:
        wait_for(in_force, "the policy to take effect")
        yield
    finally:
        for obj in objects:
            api.delete(*identify(obj))

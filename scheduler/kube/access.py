"""Asks the API server what we may do, so that a missing permission is named before it costs a pod."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple, override

from scheduler.kube.client import Client, decode
from scheduler.kube.errors import ApiError
from scheduler.kube.work_queue import WorkQueue

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_MAX_IN_FLIGHT = 16


class Right(NamedTuple):
    verb: str
    # As kubectl spells it: `pods/binding`, `leases.coordination.k8s.io`.
    resource: str
    namespace: str = ""
    name: str = ""

    @override
    def __str__(self) -> str:
        named = f' "{self.name}"' if self.name else ""
        return f"{self.verb} {self.resource}{named}" + (
            f" in namespace {self.namespace}" if self.namespace else ""
        )


async def missing(client: Client, rights: Iterable[Right]) -> list[Right]:
    """Raises ApiError."""
    required = list(rights)
    denied: set[Right] = set()
    errors: list[ApiError] = []

    async def review(right: Right) -> None:
        try:
            # One failure spoils the answer, so the rest need not be asked.
            if not errors and not await _allowed(client, right):
                denied.add(right)
        except ApiError as error:
            errors.append(error)

    async with asyncio.TaskGroup() as workers:
        reviews = WorkQueue("access review", review, _MAX_IN_FLIGHT, workers.create_task)
        for right in required:
            reviews.submit(right.namespace, right)
    if errors:
        raise errors[0]
    return [right for right in required if right in denied]


async def _allowed(client: Client, right: Right) -> bool:
    qualified, _, subresource = right.resource.partition("/")
    resource, _, group = qualified.partition(".")
    attributes = {"verb": right.verb, "group": group, "resource": resource, "subresource": subresource}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": attributes | {"namespace": right.namespace, "name": right.name}},
    }
    return bool(
        decode(await client.request("POST", _REVIEWS, review, timeout=10)).get("status", {}).get("allowed")
    )

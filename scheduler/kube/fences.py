"""Adds or removes the fence taint of one node."""

from collections.abc import Awaitable, Callable
from typing import Any

from scheduler.kube.client import MERGE_PATCH, Client, segment
from scheduler.kube.errors import ApiError
from scheduler.model.taints import FENCE

# Takes the method, the path, the body and its content type, as `Writer.send` does.
Send = Callable[[str, str, Any, str], Awaitable[bytes]]

_MAX_CONFLICTS = 5


def is_fence(taint: dict[str, str]) -> bool:
    return (taint.get("key"), taint.get("effect")) == (FENCE.key, FENCE.effect)


async def set_fence(client: Client, send: Send, node: str, owner: str, *, is_present: bool) -> None:
    """The fence of another owner is left alone, and so is a node that is gone. Raises ApiError."""
    path = f"/api/v1/nodes/{segment(node)}"
    for conflict_count in range(_MAX_CONFLICTS + 1):
        try:
            stored = await client.get(path)
            taints = stored.get("spec", {}).get("taints") or []
            fence = next(filter(is_fence, taints), None)
            if is_present and fence is None:
                taints.append({"key": FENCE.key, "value": owner, "effect": FENCE.effect})
            elif not is_present and fence is not None and fence.get("value", "") == owner:
                taints.remove(fence)
            else:
                return
            # A patch replaces the whole list, so it must apply to the version that was read.
            metadata = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            await send("PATCH", path, {"metadata": metadata, "spec": {"taints": taints}}, MERGE_PATCH)
            return
        except ApiError as error:
            if error.status == 404:
                return
            if error.status != 409 or conflict_count == _MAX_CONFLICTS:
                raise

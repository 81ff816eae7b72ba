"""The three patch formats. No function mutates its arguments."""

from copy import deepcopy
from typing import Any

from scheduler.kube.client import MERGE_PATCH, STRATEGIC_PATCH
from scheduler.simulation.api_server.errors import StatusError

JSON_PATCH = "application/json-patch+json"
# By field name, the key on which a strategic merge patch merges a list's items. Other lists are replaced.
_MERGE_KEYS = {"conditions": "type", "containers": "name", "ownerReferences": "uid"}


def apply_patch(document: Any, patch: Any, content_type: str) -> Any:
    if content_type == JSON_PATCH:
        return _apply_json_patch(document, patch)
    if content_type in (MERGE_PATCH, STRATEGIC_PATCH):
        return _merge_value(document, patch, _MERGE_KEYS if content_type == STRATEGIC_PATCH else {})
    raise StatusError(415, f"{content_type!r} is not a patch format")


def _merge_value(value: Any, patch: Any, merge_keys: dict[str, str]) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(value) if isinstance(value, dict) else {}
    for name, item in patch.items():
        if item is None:
            merged.pop(name, None)
        elif key := merge_keys.get(name):
            old_items = {each[key]: each for each in merged.get(name, ())}
            patched = {each[key]: _merge_value(old_items.get(each[key]), each, merge_keys) for each in item}
            merged[name] = list((old_items | patched).values())
        else:
            merged[name] = _merge_value(merged.get(name), item, merge_keys)
    return merged


def _apply_json_patch(document: Any, operations: list[dict[str, Any]]) -> Any:
    document = deepcopy(document)
    for operation in operations:
        try:
            _apply_operation(document, operation)
        except (LookupError, TypeError, ValueError) as error:
            raise StatusError(422, f"cannot apply {operation}: {error!r}") from None
    return document


def _apply_operation(parent: Any, operation: dict[str, Any]) -> None:
    *ancestors, last = (
        part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:]
    )
    for part in ancestors:
        parent = parent[int(part) if isinstance(parent, list) else part]
    key: Any = last
    if isinstance(parent, list):
        key = len(parent) if last == "-" else int(last)
    match operation["op"]:
        case "add" if isinstance(parent, list):
            if key > len(parent):
                raise IndexError(key)
            parent.insert(key, operation["value"])
        case "add" | "replace":
            parent[key] = operation["value"]
        case "remove":
            del parent[key]
        case "test":
            if (parent[key] if isinstance(parent, list) else parent.get(key)) != operation["value"]:
                raise ValueError("the test failed")
        case _:
            raise ValueError("the operation is not simulated")

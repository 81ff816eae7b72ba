"""Computes the state of claims and slices after pods are deleted or nodes are added."""

from collections.abc import Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from scheduler.cache.arrays import Mask
from scheduler.cache.rows import Rows
from scheduler.framework.filtering import Attempt
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.claims import Claim, Consumer
from scheduler.plugins.devices.dynamic_resources import DynamicResources
from scheduler.plugins.devices.slices import Slice


def list_claims(pod: PodInfo, claims: Mapping[str, Claim]) -> list[Claim]:
    """Return the pod's existing claims without duplicates, including its extended resource claim."""
    if pod.devices is None:
        return []
    names = dict.fromkeys((*(ref.claim for ref in pod.devices.claims), pod.devices.extended_claim))
    return [claim for name in names if (claim := claims.get(f"{pod.namespace}/{name}"))]


def set_consumers(claim: Claim, consumers: Iterable[Consumer]) -> Claim:
    """Return `claim` with `consumers`. Removing the last consumer deallocates its devices."""
    if (left := tuple(consumers)) or not claim.consumers:
        return replace(claim, consumers=left)
    return replace(claim, consumers=(), allocation=None, conditions=frozenset())


def release_claims(pod: PodInfo, claims: Mapping[str, Claim]) -> list[Claim]:
    """Return the pod's claims as they are after its deletion."""
    return [
        set_consumers(claim, (each for each in claim.consumers if each.uid != pod.uid))
        for claim in list_claims(pod, claims)
    ]


def make_device_freeing_attempt(attempt: Attempt) -> Attempt:
    """Return `attempt` such that removing a pod frees its devices, regardless of the profile."""
    pod = attempt.pod
    if pod.devices is None:
        return attempt
    pod = replace(pod, devices=replace(pod.devices, from_victims=True))
    return Attempt(pod, [step for step, _ in attempt.steps], attempt.cluster, attempt.random)


def find_nodes_without_devices(freeing: Attempt) -> Mask:
    """Return a mask by row of the nodes that lack the pod's devices even if none are allocated."""
    missing = np.zeros(len(freeing.cluster), np.bool_)
    for step, state in freeing.steps:
        if isinstance(step.plugin, DynamicResources) and len(missing):
            for rejection in step.plugin.filter(state, Rows(freeing.cluster)):
                hope = rejection.resolvable
                missing |= rejection.rows & np.logical_not(hope() if callable(hope) else hope)
    return missing


def list_local_slices(node: str, slices: Iterable[Slice]) -> list[Slice]:
    """Return the devices that are local to `node`, as complete pools."""
    pools: dict[str, list[Slice]] = {}
    for each in slices:
        pools.setdefault(each.pool, []).append(each)
    found = []
    for pool in pools.values():
        newest = max(each.generation for each in pool)
        parts = [
            replace(each, devices=tuple(device for device in each.devices if device.reach == node))
            for each in pool
            if each.generation == newest
        ]
        if any(part.devices for part in parts):
            parts = [part for part in parts if part.devices or part.counters]
            found += [replace(part, count=len(parts)) for part in parts]
    return found


def copy_slice(new_node: str, like: str, local: Slice) -> Slice:
    """Copy a result of `list_local_slices` into a pool for `new_node`."""
    driver, _, pool = local.pool.partition("/")
    pool = new_node if pool == like else f"{pool}-{new_node}"
    devices = tuple(replace(each, id=each.id._replace(pool=pool), reach=new_node) for each in local.devices)
    key = f"{local.key}/{new_node}"
    return replace(local, key=key, pool=f"{driver}/{pool}", reach=new_node, devices=devices)

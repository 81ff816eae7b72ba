"""Collects every filter rejection of a pod on each node, with the plugins' descriptions."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, override

import msgspec
import numpy as np

from scheduler.cache.arrays import Floats, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.filtering import Attempt, FilterStep
from scheduler.framework.interface import Filter
from scheduler.framework.profile import Profile
from scheduler.framework.topology import GangTopology
from scheduler.model.pod import PodInfo
from scheduler.simulation.queries.devices import find_nodes_without_devices, make_device_freeing_attempt
from scheduler.simulation.queries.node_eligibility import NodeEligibility


class RejectionReason(msgspec.Struct, frozen=True):
    plugin: str
    # As in the pod's PodScheduled condition.
    message: str
    # The facts on one node. Empty if the plugin gives none.
    detail: str = ""

    @override
    def __str__(self) -> str:
        return self.detail or self.message.removeprefix("node(s) ")


class NodeRejections:
    """The rejections of one pod on every node. Construction raises PluginError."""

    def __init__(self, pod: PodInfo, profile: Profile, cluster: Cluster) -> None:
        attempt, self.pod_rejections = _make_full_attempt(pod, profile, cluster)
        self.attempt = attempt
        self.device_freeing_attempt = make_device_freeing_attempt(attempt)
        rules: list[list[RejectionReason]] = [[] for _ in range(len(cluster))]
        for row, rule in _generate_rejections(attempt, Rows(cluster)):
            rules[row].append(rule)
        # Two things show only in a cycle's own diagnosis: narrowing, and relying on a nominated pod.
        for reason in attempt.diagnose().reasons:
            for row in reason.rows.tolist():
                rules[row] = rules[row] or [RejectionReason(reason.plugin, reason.message)]
        missing, infos = find_nodes_without_devices(self.device_freeing_attempt), cluster.nodes.infos
        # The nodes outside the gang's domain. Their other rejections are omitted.
        self.outside_domain: set[str] = set()
        for row, broken in enumerate(rules):
            if broken and broken[0].plugin == GangTopology.spec.name:
                self.outside_domain.add(infos[row].name)
                del broken[1:]
        # The nodes that do not have the devices at all, in use or not.
        self.without_devices = {infos[row].name for row in np.flatnonzero(missing).tolist()}
        self.eligibility = NodeEligibility(attempt.pod, cluster)
        # The nodes of another pool or hardware type, each with a description.
        self.ineligible: dict[str, str] = {}
        for node, broken in zip(infos, rules, strict=True):
            plugins = [rule.plugin for rule in broken]
            if why := self.eligibility.describe_ineligibility(
                node, plugins, unequipped=node.name in self.without_devices
            ):
                self.ineligible[node.name] = why
        shortfall = (self._compute_shortfall() + missing).tolist()
        order = sorted(
            range(len(cluster)),
            key=lambda row: (
                infos[row].name in self.outside_domain,
                infos[row].name in self.ineligible,
                len(rules[row]),
                shortfall[row],
                infos[row].name,
            ),
        )
        # By node, the nearest miss first. A node that would take the pod is left out.
        self.node_rejections = {infos[row].name: tuple(rules[row]) for row in order if rules[row]}

    def _compute_shortfall(self) -> Floats:
        """Return by row the sum, over the pod's requests, of the fraction that is not free."""
        rows = self.attempt.beside_nominees(Rows(self.attempt.cluster))
        total = np.zeros(rows.size)
        for name, amount in self.attempt.pod.requests.items():
            total += np.clip(1 - (rows.allocatable(name) - rows.requested(name)) / amount, 0, 1)
        return total

    def group_nodes(self) -> list[list[str]]:
        """Group the nodes with equal rejections, nearest first.

        Up to 3 variants of a reason stay separate.
        """
        variants: dict[tuple[str, str], set[str]] = {}
        for rules in self.node_rejections.values():
            for rule in rules:
                variants.setdefault((rule.plugin, rule.message), set()).add(rule.detail)
        groups: dict[tuple[tuple[RejectionReason, ...], bool, bool], list[str]] = {}
        for node, rules in self.node_rejections.items():
            key = tuple(
                rule
                if rule.plugin != "NodeResourcesFit" and len(variants[rule.plugin, rule.message]) <= 3
                else RejectionReason(rule.plugin, rule.message)
                for rule in rules
            )
            is_unequipped = node in self.without_devices and node not in self.outside_domain
            groups.setdefault((key, is_unequipped, node in self.ineligible), []).append(node)
        return list(groups.values())


def find_node_rejections(pod: PodInfo, profile: Profile, cluster: Cluster, row: int) -> list[RejectionReason]:
    """Return the reasons that reject `pod` on the node at `row` only. Raises PluginError."""
    attempt, refusals = _make_full_attempt(pod, profile, cluster)
    node = Rows(cluster, np.array([row]))
    rules = [*refusals, *(rule for _, rule in _generate_rejections(attempt, node))]
    return rules or [
        RejectionReason(r.plugin, r.message) for r in attempt.diagnose().reasons if row in r.rows
    ]


def _make_full_attempt(
    pod: PodInfo, profile: Profile, cluster: Cluster
) -> tuple[Attempt, list[RejectionReason]]:
    """Return the attempt, and the rejections that apply to every node."""
    rules = [RejectionReason("", problem)] if (problem := profile.problem_with(pod)) else []
    # A cycle stops at the first PreFilter rejection. Here the remaining filters run too.
    attempt, refusals = profile.full_attempt(pod, cluster)
    for plugin, message in refusals.items():
        if all(rule.message != message for rule in rules):
            rules.append(RejectionReason(plugin, message))
    return attempt, rules


def _generate_rejections(attempt: Attempt, rows: Rows) -> Iterator[tuple[int, RejectionReason]]:
    masks: dict[tuple[FilterStep, str], Mask] = {}
    states: dict[FilterStep, Any] = {}
    if not rows.size:
        return
    for step, state, rejection in attempt.every_rejection(rows):
        key = step, rejection.message
        states[step] = state
        masks[key] = masks[key] | rejection.rows if key in masks else rejection.rows
    contested = set(attempt.cluster.nominees.rows.tolist())
    for (step, message), mask in masks.items():
        assert isinstance(step.plugin, Filter)
        for row in rows.numbers[mask].tolist():
            node, detail = Rows(attempt.cluster, np.array([row])), ""
            if row in contested:
                node = attempt.beside_nominees(node)
            # The rejection is reported even if the plugin fails to describe it.
            with suppress(Exception):
                detail = step.plugin.describe(attempt.pod, states[step], message, node)
            yield row, RejectionReason(step.name, message, detail)

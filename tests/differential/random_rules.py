"""Random placement rules: the parts of a pod's spec that say where it may, or would like to, run."""

from tests.differential.vocabulary import (
    EFFECTS,
    HOSTNAME,
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    RACK,
    REVISION,
    TAINTS,
    ZONE,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def rules(rng, node_names):
    """Spec fields for a pod that is about to be scheduled."""
    node_affinity = rng.fields(
        **{
            REQUIRED: (0.2, {"nodeSelectorTerms": _required_node_terms(rng, node_names)}),
            PREFERRED: (0.35, [_preferred_node_term(rng, node_names) for _ in range(rng.randint(1, 3))]),
        }
    )
    return {
        "affinity": {"nodeAffinity": node_affinity, **pod_affinities(rng, required=0.11, preferred=0.25)},
        **rng.fields(
            nodeSelector=(0.09, rng.labels(NODE_LABELS, 0.25)),
            tolerations=(0.55, rng.repeat(_toleration, 1, 3)),
            topologySpreadConstraints=(0.4, _spread_constraints(rng)),
        ),
    }


def pod_affinities(rng, *, required, preferred):
    def terms(required):
        return rng.fields(
            **{
                REQUIRED: (required, rng.repeat(_pod_term, 1, rng.choice([1, 1, 2]))),
                PREFERRED: (preferred, rng.repeat(_preferred_pod_term, 1, 2)),
            }
        )

    # Anti-affinity rules out far fewer nodes than affinity does, so it can be more common.
    return {"podAffinity": terms(required), "podAntiAffinity": terms(required * 2)}


def _expression(rng, choices):
    key = rng.choice(list(choices))
    operator = rng.choice(["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
    values = rng.some(choices[key], 1, 2) if operator in ("In", "NotIn") else []
    return {"key": key, "operator": operator, "values": values}


def _selector(rng, choices):
    if rng.chance(0.08):
        return {}
    if rng.chance(0.6):
        key = rng.choice(list(choices))
        return {"matchLabels": {key: rng.choice(choices[key]), **rng.labels(choices, 0.1)}}
    return {"matchExpressions": [_expression(rng, choices) for _ in range(rng.choice([1, 1, 2]))]}


def _node_expression(rng):
    if rng.chance(0.25):
        return {"key": "generation", "operator": rng.choice(["Gt", "Lt"]), "values": [rng.choice("2345")]}
    return _expression(rng, NODE_LABELS)


def _name_field(rng, node_names, operator):
    return {"key": "metadata.name", "operator": operator, "values": [rng.choice([*node_names, "gone"])]}


def _node_term(rng, node_names):
    if rng.chance(0.05):
        return {}
    return {
        "matchExpressions": rng.repeat(_node_expression, 1, rng.choice([1, 1, 2])),
        **rng.fields(matchFields=(0.15, [_name_field(rng, node_names, rng.choice(["In", "NotIn"]))])),
    }


def _required_node_terms(rng, node_names):
    def named():  # as a DaemonSet's pod has; two names in one term conflict
        return {"matchFields": [_name_field(rng, node_names, "In") for _ in range(rng.choice([1, 1, 1, 2]))]}

    by_name = rng.chance(0.2)
    return [named() if by_name else _node_term(rng, node_names) for _ in range(rng.randint(1, 3))]


def _preferred_node_term(rng, node_names):
    return {"weight": rng.randint(1, 100), "preference": _node_term(rng, node_names)}


def _toleration(rng):
    effect = rng.fields(effect=(0.5, rng.choice(EFFECTS)))
    if rng.chance(0.15):
        return {"operator": "Exists", **effect}
    if rng.chance(0.1):
        return {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", **effect}
    key = rng.choice(list(TAINTS))
    if rng.chance(0.5):
        return {"key": key, "operator": "Exists", **effect}
    return {"key": key, "value": rng.choice(TAINTS[key]), **rng.fields(operator=(0.5, "Equal")), **effect}


def _pod_selection(rng, *label_key_fields):
    if rng.chance(0.04):
        return {}
    by_revision = {rng.choice(label_key_fields): (0.25, [REVISION])}
    return {"labelSelector": _selector(rng, POD_LABELS), **rng.fields(**by_revision)}


def _pod_term(rng):
    return {
        "topologyKey": rng.choice([HOSTNAME, HOSTNAME, ZONE, RACK]),
        **_pod_selection(rng, "matchLabelKeys", "mismatchLabelKeys"),
        **rng.fields(
            namespaces=(0.25, rng.some(NAMESPACES, 1, 2)),
            namespaceSelector=(0.3, {} if rng.chance(0.3) else _selector(rng, NAMESPACE_LABELS)),
        ),
    }


def _preferred_pod_term(rng):
    return {"weight": rng.randint(1, 100), "podAffinityTerm": _pod_term(rng)}


def _spread_constraints(rng):
    kinds = [(key, when) for key in (HOSTNAME, ZONE, RACK) for when in ("DoNotSchedule", "ScheduleAnyway")]
    return [
        {
            "topologyKey": key,
            "whenUnsatisfiable": when,
            "maxSkew": rng.choice([1, 1, 2, 4]),
            **_pod_selection(rng, "matchLabelKeys"),
            **rng.fields(
                minDomains=(0.3 if when == "DoNotSchedule" else 0, rng.randint(1, 6)),
                nodeAffinityPolicy=(0.4, rng.choice(["Honor", "Ignore"])),
                nodeTaintsPolicy=(0.4, rng.choice(["Honor", "Ignore"])),
            ),
        }
        for key, when in rng.some(kinds, 1, 3)
    ]

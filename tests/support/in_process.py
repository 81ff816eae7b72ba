"""For tests that drive an engine directly: manifests in, and decisions out as plain data."""

from scheduler.plugins.families import KINDS

_BY_NAME = {(kind.api_version, kind.name): kind for kind in KINDS} | {
    (f"{kind.group}/{version}", kind.name): kind for kind in KINDS for version in kind.older_versions
}


def parse_object(manifest):
    """None for a kind that scheduling does not read. Raises ValueError if the manifest is malformed."""
    kind = _BY_NAME.get((manifest.get("apiVersion"), manifest.get("kind")))
    return kind.parse(manifest) if kind else None


def score_table(decision):
    """Weighted scores, by plugin and then by node."""
    names = decision.feasible_nodes()
    return {s.plugin: {name: s.weighted(i) for i, name in enumerate(names)} for s in decision.scores}

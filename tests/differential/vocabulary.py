"""The few names that random objects are made of, so that rules and labels often meet."""

import random

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
GPU = "nvidia.com/gpu"
FPGA = "example.com/fpga"

NODE_LABELS = {
    ZONE: ["a", "b", "c"],
    RACK: ["r1", "r2", "r3", "r4", "r5", ""],
    "disk": ["ssd", "hdd"],
    "generation": ["1", "3", "04", "10", "new"],
}
POD_LABELS = {"app": ["web", "db", "cache", "batch"], "tier": ["front", "back"]}
REVISION = "revision"  # only for matchLabelKeys, which may not repeat a selector's key
NAMESPACES = ["default", "shop", "lab"]
NAMESPACE_LABELS = {"env": ["prod", "test"], "team": ["red", "blue"]}
TAINTS = {"dedicated": ["infra", "ml"], "spot": ["", "true"], "draining": [""]}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]

# An image has one size: upstream takes the first node's word for it, and the order of nodes is chance.
IMAGES = [
    (["app:1", "app@sha256:" + "ab" * 32], 310_000_000),
    (["base:latest"], 95_000_000),
    (["registry.example:5000/model:latest"], 4_700_000_000),
    (["tiny:2"], 9_000_000),
    (["untagged"], 800_000_000),
]
POD_IMAGES = [*IMAGES[0][0], "base", "registry.example:5000/model", "tiny:2", "untagged", "absent:1"]


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, items, least, most):
        return self.sample(list(items), self.randint(least, most))

    def repeat(self, make, least, most):
        return [make(self) for _ in range(self.randint(least, most))]

    def labels(self, choices, probability):
        return {key: self.choice(values) for key, values in choices.items() if self.chance(probability)}

    def fields(self, **options):
        """Each keyword is (probability, value); returns those that came up."""
        return {name: value for name, (probability, value) in options.items() if self.chance(probability)}

"""Times the page on a large cluster: python -m tests.ui.measure OUT"""

import argparse
import random
import statistics
from contextlib import closing
from pathlib import Path

import yaml

from benchmarks.offline import GPU, write_list
from scheduler.sandbox.manifests import make_node
from scheduler.sandbox.processes import ProcessGroup
from tests.support import make_pod, wait_for
from tests.support.browser import firefox
from tests.support.quotas import make_quota
from tests.ui.serving import QUOTAS, start_ui

TEAMS = 200
VIEWS = ("overview", "waiting", "teams", "map")
# Each runs its step, and answers with the milliseconds until the frame after it.
TIMED = """
    const began = performance.now();
    return (async () => {
        STEP;
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
        return performance.now() - began;
    })();
"""
GO = "location.hash = arguments[0]; await new Promise(done => addEventListener('hashchange', done))"
# Files never change, so each of the page's polls is held until `release`, and then gets a shuffled picture.
HOLD_POLLS = """
    const realFetch = window.fetch.bind(window);
    window.fetch = async (_, { headers }) => {
        const shift = await new Promise(done => (window.release = done));
        const picture = await (await realFetch("/api/picture", { headers })).json();
        const { map, status } = picture;
        for (const list of [map.resources[0].used, status.waiting]) list.push(...list.splice(0, shift));
        status.teams.splice(0, shift);
        status.waitingPods = shift;
        return { ok: true, json: () => picture };
    };
"""
UPDATE = """
    window.release(arguments[0]);
    const count = () => document.querySelector("#tabs .count").textContent;
    while (count() !== String(arguments[0])) await new Promise(done => setTimeout(done));
"""


def make_large_cluster(nodes):
    """Ten pods a node, and two waiting pods for every five nodes. Three nodes in five have GPUs."""
    rng, objects = random.Random(1), []
    for i in range(nodes):
        name, gpus = f"node-{i}", 8 * (i // 20 % 5 < 3)
        options = {"resources": {GPU: gpus}, "taints": ["pool=gpu:NoSchedule"]} if gpus else {}
        labels = {"rack": f"rack-{i // 20}"}
        objects.append(
            make_node(name, cpu=64, memory="256Gi", zone=f"zone-{i // 20 % 3}", labels=labels, **options)
        )
        taken = rng.choice([8] * 12 + [7, 7, 6, 5, 4, 2]) if gpus else 0
        for j in range(10):
            requests = {"cpu": rng.randint(2, 6), "memory": "16Gi"} | ({GPU: 1} if j < taken else {})
            team = f"team-{rng.randrange(TEAMS)}"
            objects.append(make_pod(f"pod-{i}-{j}", namespace=team, requests=requests, node=name))
    for i in range(nodes * 2 // 5):
        requests, team = {GPU: 8, "cpu": 1 + i % 8}, f"team-{i % TEAMS}"
        objects.append(
            make_pod(f"job-{i}", namespace=team, requests=requests, tolerations=[{"operator": "Exists"}])
        )
    for i in range(TEAMS):
        least = nodes * rng.randint(15, 30) // 1000
        objects.append(make_quota(f"team-{i}", {GPU: least}, {GPU: 2 * least}))
    for obj in objects:
        obj["metadata"]["resourceVersion"] = "1"
    return objects


def measure_page(browser, url):
    def timed(step, *arguments):
        return browser.run(TIMED.replace("STEP", step), *arguments)

    def report(what, times):
        print(f"{what}: {statistics.median(times):.0f} ms")

    def first_picture(view):
        browser.open(f"{url}#{view}")
        browser.wait_text("#headline")
        return browser.run("return performance.getEntriesByName('picture')[0].startTime")

    for view in VIEWS:
        report(f"First picture of {view}", [first_picture(view) for _ in range(5)])
    browser.run(HOLD_POLLS)
    wait_for(lambda: browser.run("return 'release' in window"), "the next poll")
    for view in VIEWS:
        timed(GO, view)
        report(f"Update of {view}", [timed(UPDATE, shift) for shift in range(1, 6)])
    times = [timed(GO, f"#map?group={group}") for group in ("rack", "pool") * 5]
    report("Regrouping the map by rack", times[::2])
    report("Regrouping the map by pool", times[1::2])
    assert len(browser.texts(".group")) == 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--nodes", type=int, default=5000)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    path, config = (
        write_list(args.out / "large.json", make_large_cluster(args.nodes)),
        args.out / "quotas.yaml",
    )
    config.write_text(yaml.safe_dump(QUOTAS))
    with closing(ProcessGroup()) as group, firefox() as browser:
        browser.resize(1440, 900)
        measure_page(browser, start_ui(group.start, "-f", path, "--config", config).url)


if __name__ == "__main__":
    main()

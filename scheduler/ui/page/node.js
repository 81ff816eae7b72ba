// A node's details.

import { h } from "./dom.js";
import { detail } from "./feed.js";
import { amount, isDevice, noun, requests } from "./format.js";
import { badge, bar, facts, labels, section } from "./parts.js";
import { podLink, route } from "./route.js";

export function podRow(pod, where = "") {
  const key = `${pod.namespace}/${pod.name}`;
  return h(
    "a.row.pod",
    { href: podLink(pod.namespace, pod.name), "data-key": key, "aria-current": key === route.pod && "true" },
    h("span.name", null, h("span.dim", null, `${pod.namespace}/`), pod.name),
    (pod.terminating && badge("calm", "Terminating")) || (!pod.node && badge("warn", "Waiting")),
    h("span.size", null, [requests(pod.requests) || "No requests", where].filter(Boolean).join(" · ")),
  );
}

function room([name, { total, used }]) {
  return h(
    "div.supply",
    null,
    h(
      "span",
      null,
      h("b", null, amount(name, Math.max(total - used, 0))),
      ` of ${amount(name, total)} ${noun(name)} free`,
    ),
    bar(total, ["used", used]),
  );
}

/** What keeps the chosen pod off this node. */
function obstacles(node) {
  const rules = detail("pod")?.value?.explanation.rejections.find((each) =>
    each.nodes.includes(node.name),
  )?.rules;
  return (
    rules &&
    section(
      `Why not ${route.pod}`,
      h(
        "ul",
        null,
        rules.map((rule) => h("li", null, rule.detail || rule.message)),
      ),
    )
  );
}

export function nodeDetails(node) {
  const amiss = Object.entries(node.conditions).filter(
    ([name, value]) => (name === "Ready") !== (value === "True"),
  );
  const states = [
    node.cordoned && badge("warn", "Cordoned"),
    amiss.map(([name]) => badge("bad", name === "Ready" ? "Not ready" : name)),
  ]
    .flat()
    .filter(Boolean);
  const hasDevices = (pod) => Object.keys(pod.requests).some(isDevice);
  const pods = node.pods.toSorted((a, b) => hasDevices(b) - hasDevices(a));
  return [
    h("p.tags", null, states.length ? states : badge("good", "Ready")),
    obstacles(node),
    section("Room", Object.entries(node.resources).map(room)),
    node.nominees.length > 0 &&
      section(
        "Room is held for",
        h(
          "div.rows",
          null,
          node.nominees.map((pod) => podRow(pod)),
        ),
      ),
    section(
      "Pods",
      pods.length
        ? h(
            "div.rows",
            null,
            pods.map((pod) => podRow(pod)),
          )
        : h("p.dim", null, "No pod is on this node."),
    ),
    section(
      "About",
      facts([
        ["Pool", node.pool],
        ["Taints", node.taints.join(", ") || "None"],
      ]),
    ),
    labels(node.labels),
  ];
}

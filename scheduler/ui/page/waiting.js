// The waiting line. With a pod chosen, the map stands beside it.

import { h } from "./dom.js";
import { detail } from "./feed.js";
import { age, counted, number, sentence, sum } from "./format.js";
import { nodeMap } from "./map.js";
import { badge, chip, empty, filterBox, paged, passesFilter } from "./parts.js";
import { podLink, route } from "./route.js";

const CAUSES = {
  noScheduler: "No scheduler",
  noLeader: "No leader",
  gangIgnored: "Gang ignored",
  error: "Error",
  deferred: "Deferred",
  gang: "Gang incomplete",
  noNode: "No suitable node",
  noRoom: "No room",
  provisioning: "Waits for a volume",
  quota: "At its team's max",
  preempting: "Preempting",
  fits: "Would fit",
  gated: "Gated",
};
// By urgency.
const TONES = ["bad", "warn", "calm"];

const causeOf = (work) => CAUSES[work.cause] ?? work.cause;
export const firstPod = (work) => `${work.namespace}/${work.podNames[0]}`;

function isChosen(work) {
  const pod = detail("pod")?.value?.pod;
  if (work.podNames.some((name) => route.pod === `${work.namespace}/${name}`)) return true;
  // Only the oldest few of a workload's pods are named.
  const isUnnamed = pod && !pod.node && work.pods > work.podNames.length;
  return (
    Boolean(isUnnamed) && pod.namespace === work.namespace && pod.workload === `${work.kind} ${work.name}`
  );
}

export function workRow(work, href = podLink(work.namespace, work.podNames[0])) {
  const size =
    work.kind === "Pod" ? "Pod" : `${work.kind} · ${number(work.pods)} of ${counted(work.replicas, "pod")}`;
  return h(
    "a.row.work",
    {
      href,
      "data-key": `${work.kind} ${work.namespace}/${work.name}`,
      "aria-current": isChosen(work) && "true",
    },
    h("span.name", null, h("span.dim", null, `${work.namespace}/`), work.name),
    h("span.size", null, size),
    h("span.cause", null, badge(TONES[work.urgency], causeOf(work))),
    h("span.age", { title: "How long its oldest pod has waited" }, age(work.ageSeconds)),
    h(
      "span.story",
      null,
      h("span.message", null, sentence(work.message)),
      work.nearest && h("span.message", null, `Nearest is ${work.nearest}`),
      work.remedy && h("span.try", null, h("b", null, "Try "), work.remedy),
    ),
  );
}

function causeChips(waiting) {
  const causes = [...Map.groupBy(waiting, (work) => work.cause)];
  const pods = (works) => h("span.count", null, number(sum(works.map((work) => work.pods))));
  return h(
    "nav.chips",
    { "aria-label": "Causes" },
    chip({ cause: null, show: null }, !route.cause, "All", pods(waiting)),
    causes.map(([cause, works]) =>
      chip({ cause, show: null }, route.cause === cause, causeOf(works[0]), pods(works)),
    ),
  );
}

export function waitingView(picture) {
  const { waiting, waitingPods } = picture.status;
  const wanted = waiting.filter(
    (work) =>
      (!route.cause || work.cause === route.cause) &&
      (!route.team || work.namespace === route.team) &&
      passesFilter(`${work.namespace}/${work.name} ${work.kind} ${work.message}`),
  );
  const [rows, more] = paged(wanted, wanted.findIndex(isChosen));
  const line = h(
    "section.line",
    null,
    h(
      "div.toolbar",
      null,
      h("h1", { id: "headline" }, waitingPods ? `${counted(waitingPods, "pod")} waiting` : "Waiting"),
      route.team && chip({ team: null }, true, `In ${route.team} ×`),
      waiting.length > 0 && filterBox("Filter by name or message"),
    ),
    waiting.length > 0 && causeChips(waiting),
    rows.length > 0 &&
      h(
        "div.card.rows",
        null,
        rows.map((work) => workRow(work)),
        more,
      ),
    !waiting.length && empty("No pod is waiting.", "Every pod has a node."),
    waiting.length > 0 && !rows.length && empty("No waiting work matches."),
  );
  return h("div.waiting", { class: route.pod && "split" }, line, route.pod && nodeMap(picture.map));
}

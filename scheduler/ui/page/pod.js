// A pod's details: why it waits and what would help, or why its node won.

import { h } from "./dom.js";
import { counted, number, requests, sentence, some, sum } from "./format.js";
import { badge, facts, labels, narrow, section } from "./parts.js";
import { reasons } from "./reasons.js";
import { link, nodeLink, route } from "./route.js";

function whatToDo({ firstStep }) {
  return firstStep && section("What to do", h("ul.remedies", null, h("li", null, sentence(firstStep))));
}

function remedies({ remedies: texts, procedures }) {
  const item = (text, index) =>
    h(
      "li",
      null,
      sentence(text),
      procedures[index].length > 0 &&
        h(
          "ol.steps",
          null,
          procedures[index].map((step) => h("li", null, step)),
        ),
    );
  return texts.length > 0 && section("It would fit if you", h("ul.remedies", null, texts.map(item)));
}

function reasonRow({ mark, kind, nodes, details }) {
  const isChosen = route.reason === kind;
  const view = route.view === "waiting" ? "waiting" : "map";
  const example =
    nodes.length > 1 && kind !== "reason-rest" ? `on ${nodes[0]}, which comes nearest` : some(nodes, 3);
  return h(
    "a.row.reason",
    {
      href: link({ view, q: null, reason: isChosen ? null : kind }),
      "aria-current": isChosen && "true",
      title: "Show only these on the map",
    },
    h("span.mark", { class: kind }, mark),
    h(
      "span",
      null,
      h("b", null, counted(nodes.length, "node")),
      details.map((text) => h("span.rule", null, text)),
      h("span.size", null, example),
    ),
  );
}

function whyNot({ refusals }) {
  const groups = reasons();
  return (
    refusals.length + groups.length > 0 &&
    section(
      "Why not",
      refusals.map((rule) => h("p", null, h("b", null, "Any node: "), rule.message)),
      h("div.rows", null, groups.map(reasonRow)),
    )
  );
}

function scores(title, ranking, own) {
  const { standings, feasible, nodes, tied } = ranking;
  const fit = `${number(feasible)} of ${counted(nodes, "node")} fit.`;
  if (feasible <= 1 || !standings.length)
    return section(title, h("p", null, fit, feasible === 1 && " There was no choice."));
  const totals = standings.map((each) => sum(Object.values(each.scores)));
  const lead =
    tied > 1
      ? `${number(tied)} tie for the best score.`
      : `${standings[0].node} leads by ${counted(totals[0] - Math.max(0, ...totals.slice(1)), "point")}.`;
  const mine = (index) => ({ class: standings[index].node === own && "own-node" });
  // A long name may break before a capital.
  const words = (name) => name.split(/(?<=[a-z])(?=[A-Z])/).map((word) => [word, h("wbr")]);
  const row = (name, values) =>
    h(
      "tr",
      null,
      h("th", { scope: "row" }, words(name)),
      values.map((value, index) => h("td", mine(index), value)),
    );
  const heads = standings.map(({ node }, index) =>
    h("th", { scope: "col", ...mine(index) }, h("a", { href: nodeLink(node) }, node)),
  );
  return section(
    title,
    h("p", null, `${fit} ${lead}`),
    h(
      "table.scores",
      null,
      h("thead", null, h("tr", null, h("th", { scope: "col" }, "Plugin"), heads)),
      h(
        "tbody",
        null,
        Object.keys(standings[0].scores).map((plugin) =>
          row(
            plugin,
            standings.map((each) => each.scores[plugin]),
          ),
        ),
      ),
      h("tfoot", null, row("Total", totals)),
    ),
  );
}

function bound({ recorded, recomputed, refusals, rejections }, node) {
  const broken = [...refusals, ...(rejections.find((each) => each.nodes.includes(node))?.rules ?? [])];
  const title = "Scores when it was bound";
  return [
    recorded
      ? scores(title, recorded, node)
      : section(
          title,
          h(
            "p.dim",
            null,
            "None were recorded. Berth did not bind this pod, or was told not to record them.",
          ),
        ),
    recomputed && scores("Scores now, as if it were new", recomputed, node),
    broken.length > 0 &&
      h(
        "p",
        null,
        `${node} would not take it now: ${broken.map((rule) => rule.detail || rule.message).join("; ")}.`,
      ),
  ];
}

/** Prose wraps under its own indent, and the lines of a table do not wrap. */
function transcript(text, open) {
  const line = (each) => {
    const words = each.trimStart();
    return h(
      "div",
      {
        class: words.includes("  ") && "cells",
        style: { "padding-left": `${each.length - words.length}ch` },
      },
      words || " ",
    );
  };
  return h(
    "details.part",
    { open },
    h("summary", null, "All that berth explain says"),
    h("div.transcript", { tabindex: 0 }, text.trimEnd().split("\n").map(line)),
  );
}

export function podDetails(answer) {
  const { pod, explanation } = answer;
  const victims = explanation.victims.map((each) => `${each.namespace}/${each.name}`);
  return [
    h(
      "p.tags",
      null,
      pod.node ? badge("good", "Bound") : badge("warn", "Waiting"),
      pod.terminating && badge("calm", "Terminating"),
    ),
    h("p.verdict", null, `It ${answer.verdict}`),
    answer.gang && h("p", null, `${answer.gang}.`),
    pod.node ? bound(explanation, pod.node) : [whatToDo(answer), remedies(answer), whyNot(explanation)],
    !pod.node && explanation.recomputed && scores("Scores now", explanation.recomputed, explanation.fitsOn),
    victims.length > 0 && section("It would evict", h("p", null, some(victims, 10))),
    section(
      "About",
      facts([
        ["Node", pod.node && h("a", { href: nodeLink(pod.node) }, pod.node)],
        ["Requests", requests(pod.requests) || "None"],
        ["Workload", pod.workload],
        ["Gang", pod.gang],
        ["Scheduler", pod.schedulerName],
        ["Priority", pod.priority],
      ]),
    ),
    explanation.notes.length > 0 &&
      section(
        "Notes",
        explanation.notes.map((note) => h("p.note", null, note)),
      ),
    transcript(answer.text, !pod.node && !narrow.matches),
    labels(pod.labels),
  ];
}

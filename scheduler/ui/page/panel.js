// The details beside the view: a node's, or else a pod's.

import { h } from "./dom.js";
import { detail } from "./feed.js";
import { nodeDetails } from "./node.js";
import { empty } from "./parts.js";
import { podDetails } from "./pod.js";
import { closeLink, route } from "./route.js";

function body(kind) {
  const answer = detail(kind);
  if (!answer) return empty("Loading…");
  if (answer.value) {
    const details = (kind === "node" ? nodeDetails : podDetails)(answer.value);
    return [
      answer.failed && h("p.banner.warn", null, `These details could not be refreshed: ${answer.failed}`),
      details,
    ];
  }
  if (answer.failed) return empty(`This ${kind} could not be loaded.`, answer.failed);
  return empty(
    `This ${kind} does not exist.`,
    "It may have been deleted, or the link may be for another cluster.",
  );
}

export function panel() {
  const kind = route.node ? "node" : "pod";
  const close = route.node && route.pod ? "Back to the pod" : "Close";
  return [
    h(
      "header",
      null,
      h("div", null, h("span.label", null, kind), h("h2", null, route[kind])),
      h(
        "a.close",
        { href: closeLink(), "aria-label": close, title: `${close} (Esc)` },
        close === "Close" ? "×" : "←",
      ),
    ),
    h("div.details", { "data-key": `${kind} ${route[kind]}` }, body(kind)),
  ];
}

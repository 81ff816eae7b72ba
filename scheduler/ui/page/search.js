// What matches the search. It stands in for the view while there is one.

import { h } from "./dom.js";
import { detail } from "./feed.js";
import { counted, number } from "./format.js";
import { nodeMap } from "./map.js";
import { podRow } from "./node.js";
import { card, empty } from "./parts.js";
import { nodeLink, route, viewLink } from "./route.js";
import { state } from "./store.js";

const MOST = 5;

function found(title, count, rows) {
  const note = rows.length < count ? `the first ${rows.length} of ${number(count)}` : number(count);
  return count > 0 && card(title, h("span.dim", null, note), h("div.rows", null, rows));
}

export function results({ status, map }) {
  if (detail("search")?.failed && !detail("search").value)
    return empty("The search failed.", detail("search").failed);
  // The last answer stays while the next is fetched, or the page would flash at each letter.
  const { key, value } = state.search ?? {};
  if (!value) return empty("Searching…");
  const teams = status.teams
    .map((team) => team.namespace)
    .filter((name) => name.includes(key.trim().toLowerCase()));
  const total = teams.length + value.nodes.length + value.podCount;
  if (!total)
    return empty(
      `Nothing matches “${key}”.`,
      "Search for part of a name, or for a whole label such as app=web.",
    );
  const row = (name, href) =>
    h(
      "a.row",
      { href, "data-key": name, "aria-current": name === route.node && "true" },
      h("span.name", null, name),
    );
  return h(
    "div.results",
    { "aria-busy": key !== route.q && "true" },
    h("h1", { id: "headline" }, `${counted(total, "result")} for “${key}”`),
    found(
      "Teams",
      teams.length,
      teams.slice(0, MOST).map((name) => row(name, viewLink("teams", { filter: name }))),
    ),
    found(
      "Nodes",
      value.nodes.length,
      value.nodes.slice(0, MOST).map((name) => row(name, nodeLink(name))),
    ),
    found(
      "Pods",
      value.podCount,
      value.pods.map((pod) => podRow(pod, pod.node ? `on ${pod.node}` : "")),
    ),
    value.nodes.length > 1 && nodeMap(map, new Set(value.nodes)),
  );
}

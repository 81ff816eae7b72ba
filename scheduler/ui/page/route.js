// What the reader has chosen, kept in the URL's fragment: #map?group=rack&node=n1

import { update } from "./store.js";

export const VIEWS = { overview: "Overview", waiting: "Waiting", map: "Map", teams: "Teams" };

export let route = parse();

function parse() {
  const [view, ...query] = location.hash.slice(1).split("?");
  const chosen = Object.fromEntries(new URLSearchParams(query.join("?")));
  return { ...chosen, view: Object.hasOwn(VIEWS, view) ? view : "overview" };
}

/** The present address, with some choices changed. Null drops one. */
export function link(changed) {
  const { view, ...rest } = { ...route, ...changed };
  const query = String(
    new URLSearchParams(Object.entries(rest).filter(([, value]) => value != null && value !== "")),
  );
  return `#${view}${query && "?"}${query.replaceAll("%2F", "/")}`;
}

/** Another view, which keeps only how the map is drawn. */
export function viewLink(view, chosen = {}) {
  const dropped = Object.fromEntries(Object.keys(route).map((name) => [name, null]));
  return link({ ...dropped, view, group: route.group, resource: route.resource, ...chosen });
}

export const podLink = (namespace, name) => link({ pod: `${namespace}/${name}`, node: null, reason: null });
export const nodeLink = (name) => link({ node: name });
/** A node is shown over a pod, so closing it goes back to the pod. */
export const closeLink = () => link(route.node ? { node: null } : { pod: null, reason: null });

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  follow();
}

function follow() {
  route = parse();
  update({});
}

addEventListener("hashchange", follow);

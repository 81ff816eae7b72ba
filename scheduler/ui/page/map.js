// The map of nodes, with its controls and its legend.

import { h } from "./dom.js";
import { detail } from "./feed.js";
import { amount, counted, isDevice, noun, number, sum } from "./format.js";
import { groupsOf, layOut } from "./layout.js";
import { chip, empty, swatch } from "./parts.js";
import { reasons } from "./reasons.js";
import { link, route } from "./route.js";
import { tiles } from "./tiles.js";

// What was last drawn, for the cursor.
export let scene = null;
let width = 1000;

/** Whether the map has another width than it was drawn for. */
export function measureMap() {
  const before = width;
  width = document.getElementById("map")?.clientWidth || width;
  return width !== before;
}

function chooser(label, param, options, chosen, title) {
  const items = options.map(({ name }) => h("option", { value: name }, title(name)));
  return h("label", null, label, h("select", { "data-param": param, "data-value": chosen.name }, items));
}

/** For a gang that must stay in one rack or zone, the default is by that. */
function chosenGrouping({ groupings }) {
  const named = (wanted) => groupings.find(({ name }) => name === wanted);
  return (
    named(route.group) ??
    named(detail("pod")?.value?.explanation.topology?.key) ??
    groupings[1] ??
    groupings[0]
  );
}

function chosenResource(map) {
  const asked = detail("pod")?.value?.pod.requests ?? {};
  return (
    map.resources.find(({ name }) => name === route.resource) ??
    map.resources.find(({ name }) => asked[name]) ??
    map.resources[0]
  );
}

const freeOn = (resource, row) => Math.max(resource.total[row] - resource.used[row], 0);

function supplyText(resource, rows) {
  const total = sum(rows.map((row) => resource.total[row]));
  const free = sum(rows.map((row) => freeOn(resource, row)));
  return total
    ? `${amount(resource.name, free)} of ${amount(resource.name, total)} free`
    : `no ${noun(resource.name)}`;
}

/** The nodes that matter most to the chosen pod, and why. */
function outlined() {
  const { node, fitsOn, changes } = detail("pod")?.value?.explanation ?? {};
  if (node) return { names: [node], why: "The pod's node" };
  if (fitsOn) return { names: [fitsOn], why: "Where the pod would go" };
  return { names: changes?.[0]?.moves?.map((move) => move.from) ?? [], why: "Move pods off it" };
}

function legend({ map, resource, lights, layout }, rows, lit) {
  const { names, why } = outlined();
  const hasGauges = layout?.tile.name === "large" || rows.some((row) => !lights.has(map.names[row]));
  const open = rows.filter((row) => !map.closed[row]);
  const free = (isWhole) =>
    number(sum(open.filter((row) => !resource.used[row] === isWhole).map((row) => freeOn(resource, row))));
  const reasonKey = ({ kind, mark, rules }) =>
    h("span.key", null, h("span.mark", { class: kind }, mark), rules.join("; "));
  return [
    lit.length + names.length > 0 &&
      h("p.legend.reasons", null, lit.map(reasonKey), names.length > 0 && swatch("ring", why)),
    hasGauges &&
      h(
        "p.legend",
        null,
        swatch("used", "In use"),
        isDevice(resource.name)
          ? [
              swatch("scattered", `${free(false)} free on partly used nodes`),
              swatch("whole", `${free(true)} free on whole nodes`),
            ]
          : swatch("whole", "Free"),
        open.length < rows.length &&
          swatch("closed", `${number(rows.length - open.length)} cordoned or not ready`),
        rows.some((row) => !resource.total[row] && !lights.has(map.names[row])) &&
          swatch("lacking", `No ${noun(resource.name)}`),
      ),
  ];
}

function groupCard(group) {
  const title = group.value || "Without the label";
  // The sign lets `only` name the nodes that have no value.
  const href = link({ only: `=${group.value}`, group: scene.grouping.name });
  return h(
    "div.group",
    { "data-key": group.value },
    h(
      "header",
      null,
      h("a", { href, title: `Show only ${title}`, tabindex: -1 }, title),
      h("span.dim", null, supplyText(scene.resource, group.rows)),
    ),
    tiles(group, scene),
  );
}

/** `among` has the names of the nodes to show, if not all. */
export function nodeMap(map, among = null) {
  if (!map.names.length) return empty("There are no nodes.");
  const grouping = chosenGrouping(map);
  const resource = chosenResource(map);
  const lit = reasons().filter(({ kind }) => !route.reason || kind === route.reason);
  const lights = new Map(lit.flatMap((reason) => reason.nodes.map((name) => [name, reason])));
  const isWanted = (row) =>
    (!among || among.has(map.names[row])) &&
    (!route.only || route.only === `=${grouping.values[grouping.codes[row]]}`) &&
    (!route.reason || !lit.length || lights.has(map.names[row]));
  const groups = groupsOf(map, grouping, resource, isWanted);
  const rows = groups.flatMap((group) => group.rows);
  scene = {
    map,
    grouping,
    resource,
    lights,
    ringed: new Set([route.node, ...outlined().names]),
    layout: rows.length ? layOut(groups, width) : null,
  };
  const label = "Map of nodes. Arrow keys move, Enter opens a node, and Z shows only its group.";
  return h(
    "section.nodes",
    { class: scene.layout?.tile.name },
    h(
      "div.toolbar",
      null,
      route.view === "map" && !among
        ? h("h1", { id: "headline" }, counted(rows.length, "node"))
        : h("h2", null, counted(rows.length, "node")),
      route.only && chip({ only: null }, true, `Only ${route.only.slice(1) || "those without the label"} ×`),
      route.reason && lit.length > 0 && chip({ reason: null }, true, "One reason ×"),
      h(
        "div.choosers",
        null,
        chooser("Group", "group", map.groupings, grouping, (name) =>
          name.replace(/^(topology|node)\.kubernetes\.io\//, ""),
        ),
        chooser("Show", "resource", map.resources, resource, (name) => name),
      ),
    ),
    legend(scene, rows, lit),
    rows.length
      ? h(
          "div.groups",
          {
            id: "map",
            tabindex: 0,
            role: "application",
            "aria-label": label,
            style: { "--across": scene.layout.across },
          },
          groups.map(groupCard),
        )
      : empty("No node matches."),
  );
}

export const mapView = ({ map }) => nodeMap(map);

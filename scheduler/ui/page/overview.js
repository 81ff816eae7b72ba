// What needs attention first, and how much room there is.

import { h } from "./dom.js";
import { age, amount, counted, isDevice, noun, number, percent, sentence, some, sum } from "./format.js";
import { badge, bar, card, empty } from "./parts.js";
import { viewLink } from "./route.js";
import { byNeed, teamSummary } from "./teams.js";
import { MOST_CELLS } from "./tiles.js";
import { firstPod, workRow } from "./waiting.js";

const MOST_WORKLOADS = 8;
const MOST_ROWS = 6;
const LEADERSHIP = {
  leading: ["good", "Leading"],
  noLeader: ["bad", "No leader"],
  unknown: ["calm", "Leader unknown"],
};

const namesOf = (scheduler) => some(scheduler.names, 4) || scheduler.source;
const andMore = (items, what) =>
  items.length > MOST_ROWS && h("p.rest", null, `And ${counted(items.length - MOST_ROWS, `more ${what}`)}.`);

function figure(label, value, note, href) {
  return h(
    "a.figure",
    { href },
    h("span.label", null, label),
    h("strong", null, value),
    h("span.dim", null, note),
  );
}

function figures({ status, map }) {
  const oldest = status.waiting.reduce(
    (a, b) => ((b.ageSeconds ?? -1) > (a?.ageSeconds ?? -1) ? b : a),
    null,
  );
  const workloads = new Set(status.waiting.map((work) => `${work.kind} ${work.namespace}/${work.name}`)).size;
  const resource = map.resources[0].name;
  const supplies = status.pools.map((pool) => pool.resources[resource]).filter(Boolean);
  const total = (field) => amount(resource, sum(supplies.map((each) => each[field])));
  const largest = amount(resource, Math.max(0, ...supplies.map((each) => each.largest)));
  const closed = sum(status.pools.map((pool) => pool.closed));
  return h(
    "div.figures",
    null,
    figure(
      "Pods waiting",
      number(status.waitingPods),
      workloads ? `in ${counted(workloads, "workload")}` : "every pod has a node",
      viewLink("waiting"),
    ),
    oldest
      ? figure(
          "Longest wait",
          age(oldest.ageSeconds),
          `${oldest.namespace}/${oldest.name}`,
          viewLink("waiting", { pod: firstPod(oldest) }),
        )
      : figure("Longest wait", "–", status.waitingPods ? "not known" : "nothing waits", viewLink("waiting")),
    figure(
      `${noun(resource)} free`,
      [total("free"), h("small", null, ` of ${total("total")}`)],
      `the largest pod that fits takes ${largest}`,
      viewLink("map", { resource }),
    ),
    figure(
      "Nodes",
      number(status.nodes),
      closed ? `${number(closed)} cordoned or not ready` : `with ${counted(status.pods, "pod")}`,
      viewLink("map"),
    ),
  );
}

function trouble(tone, cause, name, message) {
  return h(
    "div.row.work",
    { "data-key": `${cause} ${name}` },
    h("span.name", null, name),
    h("span.cause", null, badge(tone, cause)),
    h("span.story", null, h("span.message", null, message)),
  );
}

function attention(status) {
  const leaderless = status.schedulers.filter((each) => each.state === "noLeader");
  const amiss = status.teams.filter((team) => team.problems.length);
  const gangRow = (gang) =>
    trouble(
      "bad",
      "Partial gang",
      gang.title,
      `${number(gang.onNodes)} of the ${number(gang.minimum)} members that it needs are on nodes.`,
    );
  const rows = [
    leaderless.map((each) =>
      trouble("bad", "No leader", `Scheduler ${namesOf(each)}`, sentence(each.detail)),
    ),
    status.partialGangs.slice(0, MOST_ROWS).map(gangRow),
    andMore(status.partialGangs, "partial gang"),
    status.waiting
      .slice(0, MOST_WORKLOADS)
      .map((work) => workRow(work, viewLink("waiting", { pod: firstPod(work) }))),
    status.waiting.length > MOST_WORKLOADS &&
      h(
        "a.more",
        { href: viewLink("waiting") },
        `${number(status.waiting.length - MOST_WORKLOADS)} more in the waiting line`,
      ),
    amiss
      .slice(0, MOST_ROWS)
      .map((team) => trouble("warn", "Quota amiss", `Team ${team.namespace}`, team.problems[0])),
    andMore(amiss, "quota"),
  ]
    .flat()
    .filter(Boolean);
  return card(
    "Needs attention",
    rows.length > 0 && h("span.dim", null, "most urgent first"),
    rows.length
      ? h("div.rows", null, rows)
      : empty("Nothing needs attention.", "No pod is waiting, and no gang is short of members."),
  );
}

/** How many of a pool's open nodes have each number of devices free. */
function spread(map, pool, resource) {
  const [{ values, codes }] = map.groupings;
  const { total, used } = map.resources.find((each) => each.name === resource);
  const code = values.indexOf(pool.name);
  const rows = [...codes.keys()].filter((row) => codes[row] === code && total[row] && !map.closed[row]);
  const most = rows.reduce((found, row) => Math.max(found, total[row]), 0);
  if (most < 2 || most > MOST_CELLS) return null;
  const counts = Array(most + 1).fill(0);
  for (const row of rows) counts[Math.max(total[row] - used[row], 0)] += 1;
  // Full nodes are left out: they would dwarf the rest.
  const open = counts.slice(1);
  const column = (nodes, index) =>
    h(
      "div",
      { class: index + 1 === most ? "whole" : "scattered" },
      h(
        "span.plot",
        null,
        h(
          "i",
          { style: { height: percent(nodes, Math.max(...open)) } },
          h("b", { class: !nodes && "dim" }, number(nodes)),
        ),
      ),
      index + 1,
    );
  const label = open.map((nodes, index) => `${counted(nodes, "node")} with ${index + 1} free`).join(", ");
  return h(
    "figure.spread",
    null,
    h("div.columns", { role: "img", "aria-label": label }, open.map(column)),
    h(
      "figcaption",
      null,
      `Nodes, by how many ${noun(resource)} they have free. ${number(counts[0])} have none.`,
    ),
  );
}

function supply(resource, { total, free, usable, largest }) {
  const say = (value) => amount(resource, value);
  const limit = usable
    ? `${usable < free ? `${say(usable)} usable · ` : ""}largest fit ${say(largest)}`
    : free > 0 && "none usable";
  return h(
    "div.supply",
    null,
    h("span", null, h("b", null, say(free)), ` of ${say(total)} ${noun(resource)} free`),
    h("span.dim", null, limit),
    bar(total, ["used", total - free], ["closed", free - usable]),
  );
}

function poolRow(map, pool) {
  const names = Object.keys(pool.resources);
  const devices = names.filter(isDevice);
  const closed = pool.closed ? `, ${number(pool.closed)} closed` : "";
  const href = viewLink("map", { group: "pool", only: `=${pool.name}`, resource: names[0] });
  return h(
    "div.block",
    { "data-key": pool.name },
    h(
      "div.pair",
      null,
      h("a.name", { href }, pool.name),
      h("span.dim", null, counted(pool.nodes, "node") + closed),
    ),
    (devices.length ? devices : names).map((name) => [
      supply(name, pool.resources[name]),
      isDevice(name) && spread(map, pool, name),
    ]),
  );
}

function schedulerRow(scheduler) {
  return h(
    "div.block",
    null,
    h("div.pair", null, h("span.name", null, namesOf(scheduler)), badge(...LEADERSHIP[scheduler.state])),
    h(
      "p.dim",
      null,
      scheduler.state === "leading" ? `Led by ${scheduler.leader}` : sentence(scheduler.detail),
      ` (${scheduler.source})`,
    ),
  );
}

const holdRow = (hold) =>
  h("p.block", null, `Room is ${hold.reason}${hold.nodes.length ? ` on ${some(hold.nodes, 4)}` : ""}.`);

export function overview(picture) {
  const { status, map } = picture;
  const listed = (title, items, row, what) =>
    items.length > 0 && card(title, null, items.slice(0, MOST_ROWS).map(row), andMore(items, what));
  const teams = byNeed(status).slice(0, MOST_ROWS);
  return h(
    "div.overview",
    null,
    h("h1", { id: "headline" }, picture.headline),
    figures(picture),
    h(
      "div.column",
      null,
      attention(status),
      status.notes.length > 0 &&
        card(
          "Notes",
          null,
          status.notes.map((note) => h("p.block.note", null, note)),
        ),
    ),
    h(
      "div.column",
      null,
      listed("Pools", status.pools, (pool) => poolRow(map, pool), "pool") ||
        card("Pools", null, empty("There are no nodes.")),
      teams.length > 0 &&
        card(
          "Teams",
          h("a", { href: viewLink("teams") }, `All ${number(status.teams.length)}`),
          h("div.block.summaries", null, teamSummary(teams)),
        ),
      listed("Held room", status.holds, holdRow, "hold"),
      listed("Schedulers", status.schedulers, schedulerRow, "scheduler"),
    ),
  );
}

// Each team's use against its quota.

import { h } from "./dom.js";
import { amount, counted, noun, number, percent } from "./format.js";
import { badge, bar, empty, filterBox, paged, passesFilter, swatch } from "./parts.js";
import { viewLink } from "./route.js";

const borrowed = ({ used, min }) => (min === null ? 0 : Math.max(used - min, 0));
const waitingOf = ({ waitingByNamespace: all }, team) =>
  Object.hasOwn(all, team.namespace) ? all[team.namespace] : 0;

/** Those with problems first, then those that wait, then those that borrow most. */
export function byNeed(status) {
  const need = (team) => 2 * (team.problems.length > 0) + (waitingOf(status, team) > 0);
  return status.teams.toSorted((a, b) => need(b) - need(a) || b.share - a.share);
}

/** The longest bar of each resource, so that teams can be compared. A max far beyond all use is left off it. */
function scalesOf(teams) {
  const all = Map.groupBy(
    teams.flatMap((team) => Object.entries(team.resources)),
    ([name]) => name,
  );
  const most = (pairs, field) => Math.max(...pairs.map(([, limits]) => limits[field] ?? 0));
  return new Map(
    [...all].map(([name, pairs]) => {
      const reached = Math.max(most(pairs, "used"), most(pairs, "min"));
      return [name, Math.max(reached, Math.min(most(pairs, "max"), 2 * reached || Infinity))];
    }),
  );
}

function quotaBar(limits, scale) {
  const { used, min, max } = limits;
  const tick = (kind, at) =>
    at !== null && at <= scale && h("i.tick", { class: kind, style: { left: percent(at, scale) } });
  const open = Math.min(max ?? scale, scale) - used;
  return h(
    "div.quota",
    null,
    bar(scale, ["own", used - borrowed(limits)], ["borrowed", borrowed(limits)], ["open", open]),
    tick("min", min),
    tick("max", max),
  );
}

function standing(name, limits) {
  const { used, min, max } = limits;
  if (max !== null && used >= max && used > 0)
    return badge("warn", used > max ? "Over its max" : "At its max");
  if (borrowed(limits)) return `Borrows ${amount(name, borrowed(limits))}`;
  if (min === null) return "";
  return used < min ? `${amount(name, min - used)} under its min` : "At its min";
}

/** One line for each team, on its first resource. */
export function teamSummary(teams) {
  const scales = scalesOf(teams);
  return teams.flatMap((team) =>
    Object.entries(team.resources)
      .slice(0, 1)
      .map(([name, limits]) => [
        h("span.name", { title: team.namespace }, team.namespace),
        quotaBar(limits, scales.get(name)),
        h("span.amount", null, `${amount(name, limits.used)} ${noun(name)}`),
        h("span.standing", null, standing(name, limits)),
      ]),
  );
}

function teamRow(team, waiting, scales) {
  const use = ([name, limits]) => {
    const limit = (field) =>
      limits[field] === null ? `no ${field}` : `${field} ${amount(name, limits[field])}`;
    return h(
      "div.use",
      null,
      h(
        "span",
        { title: name },
        h("b", null, amount(name, limits.used)),
        ` ${noun(name)}`,
        h("span.dim", null, ` · ${limit("min")} · ${limit("max")}`),
      ),
      h("span.standing", null, standing(name, limits)),
      quotaBar(limits, scales.get(name)),
    );
  };
  return h(
    "a.row.team",
    { href: viewLink("waiting", { team: team.namespace }), "data-key": team.namespace },
    h(
      "span.who",
      null,
      h("span.name", null, team.namespace),
      h("span.size", null, `weight ${team.weight} · share ${number(100 * team.share)}%`),
    ),
    h(
      "div.uses",
      null,
      Object.entries(team.resources).map(use),
      team.problems.map((text) => h("p", null, badge("warn", "Quota amiss"), " ", text)),
    ),
    h(
      "span.waits",
      { class: !waiting && "dim" },
      waiting ? `${counted(waiting, "pod")} waiting` : "None waiting",
    ),
  );
}

export function teamsView({ status }) {
  if (!status.teams.length) {
    return empty(
      "There are no teams.",
      "A team is a namespace with an ElasticQuota, under a profile that enables CapacityScheduling.",
    );
  }
  const [teams, more] = paged(byNeed(status).filter((team) => passesFilter(team.namespace)));
  const scales = scalesOf(status.teams);
  return h(
    "div.teams",
    null,
    h(
      "div.toolbar",
      null,
      h("h1", { id: "headline" }, counted(status.teams.length, "team")),
      filterBox("Filter by name"),
    ),
    h(
      "p.legend",
      null,
      swatch("own", "In use"),
      swatch("borrowed", "Borrowed: it can be reclaimed"),
      swatch("tick min", "Min: guaranteed"),
      swatch("tick max", "Max"),
    ),
    teams.length
      ? h(
          "div.card.rows",
          null,
          teams.map((team) => teamRow(team, waitingOf(status, team), scales)),
          more,
        )
      : empty("No team matches."),
  );
}

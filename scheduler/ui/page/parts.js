// Small pieces that several views share.

import { h } from "./dom.js";
import { number, percent } from "./format.js";
import { link, route } from "./route.js";

// Below this width the details come above the view, and the whole page scrolls. See page.css.
export const narrow = matchMedia("(max-width: 860px)");

/** `tone` is bad, warn, good or calm. Each has a shape as well as a colour. */
export const badge = (tone, text) => h("span.badge", { class: tone }, text);

export const empty = (title, text) => h("div.empty", null, h("h2", null, title), text && h("p", null, text));

export function card(title, aside, ...body) {
  return h("section.card", { "data-key": title }, h("header", null, h("h2", null, title), aside), body);
}

export const section = (title, ...body) =>
  h("section.part", { "data-key": title }, h("h3", null, title), body);

/** `parts` are pairs of a class and an amount. The numbers are always in text nearby. */
export function bar(total, ...parts) {
  const spans = parts.map(
    ([kind, part]) => part > 0 && h("span", { class: kind, style: { width: percent(part, total) } }),
  );
  return h("div.bar", { "aria-hidden": "true" }, spans);
}

export const swatch = (kind, text) => h("span.key", null, h("i", { class: kind }), text);

export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    null,
    known.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
  );
}

/** Each searches for what else has that label. */
export function labels(pairs) {
  const texts = Object.entries(pairs).map(([key, value]) => `${key}=${value}`);
  const tags = texts.sort().map((text) => h("a.tag", { href: link({ q: text }) }, text));
  return tags.length > 0 && section("Labels", h("div.tags", null, tags));
}

export function filterBox(label) {
  return h("input.filter", {
    type: "search",
    "data-param": "filter",
    placeholder: label,
    "aria-label": label,
  });
}

export const passesFilter = (text) => text.toLowerCase().includes((route.filter ?? "").trim().toLowerCase());

export const chip = (changed, current, ...text) =>
  h("a.chip", { href: link(changed), "aria-current": current && "true" }, text);

const PAGE = 100;

/** The first of many items, as far as the one at `needed`, and a link to more. */
export function paged(items, needed = 0) {
  const limit = Math.max(Number(route.show) || PAGE, needed + 1);
  const text = `Show more (${number(limit)} of ${number(items.length)} shown)`;
  return [
    items.slice(0, limit),
    items.length > limit && h("a.more", { href: link({ show: limit + PAGE }) }, text),
  ];
}

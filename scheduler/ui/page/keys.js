// The keyboard, apart from the map's arrows.

import { closeLink, go, link, route, viewLink, VIEWS } from "./route.js";

const search = document.getElementById("search");
const view = document.getElementById("view");

function escape(target) {
  if (target.matches(".filter") && route.filter) go(link({ filter: null }));
  else if (target !== search && (route.node || route.pod)) go(closeLink());
  else if (route.q) go(link({ q: null }));
  else if (route.only !== undefined) go(link({ only: null }));
  if (target === search) view.focus({ preventScroll: true });
}

/** Whether the key moved the focus to another row. */
function step(target, key) {
  const rows = [...(target.closest("#panel") ?? view).querySelectorAll("a.row, a.more")];
  const at = rows.indexOf(target);
  const entering = key === "ArrowDown" && target.matches("input, body, #view, #tabs a");
  const to =
    at < 0 ? entering && 0 : { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[key];
  const next = to === -1 && route.q ? search : rows[to];
  next?.focus();
  return Boolean(next);
}

/** Whether the key was ours. */
function press({ key, target }) {
  const isTyping = target.matches("input, select");
  const chosen = Object.keys(VIEWS)[Number(key) - 1];
  if (key === "Escape") escape(target);
  else if (key === "Enter" && target === search && route.q) view.querySelector("a.row")?.click();
  else if (key === "/" && !isTyping) {
    search.focus();
    search.select();
  } else if (chosen && !isTyping) go(viewLink(chosen));
  else return step(target, key);
  return true;
}

export function startKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (press(event)) event.preventDefault();
  });
}

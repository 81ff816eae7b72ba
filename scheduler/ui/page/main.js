// Draws the page whenever the picture or the URL changes.

import { banners, connection, isStale, tabs, troubleDetail, TROUBLES } from "./chrome.js";
import { refreshCursor, startCursor } from "./cursor.js";
import { render } from "./dom.js";
import { fetchDetails, follow } from "./feed.js";
import { number } from "./format.js";
import { startKeys } from "./keys.js";
import { mapView, measureMap } from "./map.js";
import { overview } from "./overview.js";
import { panel } from "./panel.js";
import { empty, narrow } from "./parts.js";
import { go, link, route, VIEWS } from "./route.js";
import { results } from "./search.js";
import { changes, state } from "./store.js";
import { teamsView } from "./teams.js";
import { startTheme } from "./theme.js";
import { waitingView } from "./waiting.js";

const CONTENTS = { overview, waiting: waitingView, map: mapView, teams: teamsView };
const byId = (id) => document.getElementById(id);
let shown = {};
let opener = null;

function content() {
  if (!state.picture) return empty(TROUBLES[state.connection] ?? TROUBLES.loading, troubleDetail());
  return route.q ? results(state.picture) : CONTENTS[route.view](state.picture);
}

function drawChrome() {
  render(byId("connection"), connection());
  render(byId("banners"), banners());
}

function draw() {
  const focused = document.activeElement;
  const waiting = state.picture?.status.waitingPods;
  document.title = `${waiting ? `(${number(waiting)}) ` : ""}${VIEWS[route.view]} · Berth`;
  document.body.classList.toggle("stale", isStale());
  drawChrome();
  render(byId("tabs"), tabs());
  byId("panel").hidden = !(state.picture && (route.pod || route.node));
  render(byId("panel"), !byId("panel").hidden && panel());
  render(byId("view"), content());
  if (measureMap()) render(byId("view"), content());
  for (const field of document.querySelectorAll("[data-param]")) {
    const value = field.dataset.value ?? route[field.dataset.param] ?? "";
    if (field.value !== value) field.value = value;
  }
  if (state.picture) settle(focused);
  refreshCursor();
  fetchDetails();
}

/** Scrolling and focus follow the reader's own moves, and never an update. */
function settle(focused) {
  const now = { view: route.q ? "search" : route.view, detail: route.node ?? route.pod };
  const lostFocus = focused !== document.body && !focused.checkVisibility();
  if (!shown.view) performance.mark("picture");
  if (now.view !== shown.view) {
    byId("view").scrollTo(0, 0);
    scrollTo(0, 0);
  }
  if (now.detail !== shown.detail) {
    byId("panel").scrollTo(0, 0);
    if (!byId("panel").contains(focused) && focused.isConnected) opener = focused;
    if (narrow.matches && now.detail) scrollTo(0, 0);
    else document.querySelector(".row[aria-current]")?.scrollIntoView({ block: "nearest" });
  }
  if (lostFocus && (now.view !== shown.view || now.detail !== shown.detail)) {
    const returns = !now.detail && opener?.checkVisibility();
    (returns ? opener : byId(now.detail ? "panel" : "view")).focus({ preventScroll: !returns });
  }
  shown = now;
}

document.addEventListener("input", ({ target }) => {
  const name = target.dataset.param;
  // A word that is typed makes one entry in the history, and not one for each letter.
  const replace = target.tagName === "INPUT" && Boolean(route[name]);
  go(link({ [name]: target.value, show: null, ...(name === "group" && { only: null }) }), { replace });
});
changes.addEventListener("change", draw);
addEventListener("resize", draw);
setInterval(drawChrome, 1000);
startTheme();
startKeys();
startCursor();
draw();
follow();

// What surrounds every view: the tabs, the state of the connection, and warnings.

import { h } from "./dom.js";
import { age, number } from "./format.js";
import { badge } from "./parts.js";
import { route, viewLink, VIEWS } from "./route.js";
import { state } from "./store.js";

// A live picture is made again every few seconds, so an older one is worth a mention.
const LATE_SECONDS = 30;
const CONNECTIONS = {
  loading: ["calm", "Loading"],
  live: ["good", "Live"],
  files: ["calm", "From files"],
  disconnected: ["bad", "Disconnected"],
  lost: ["bad", "Disconnected"],
  unauthorized: ["bad", "Signed out"],
};
export const TROUBLES = {
  loading: "berth ui is reading the cluster.",
  disconnected: "berth ui cannot read the cluster.",
  lost: "This page cannot reach berth ui.",
  unauthorized: "This browser has no valid token.",
};
const INSTRUCTIONS = {
  lost: "Is it still running? The page keeps trying.",
  unauthorized:
    "Open the address that berth ui printed, with its ?token=, in another tab. This page then continues. " +
    "The token changes at each start, unless berth ui is given --token-file.",
};

export const isStale = () => state.picture !== null && state.connection in TROUBLES;
const pictureAge = () => Date.now() / 1000 - state.picture.updatedAt;

export function troubleDetail() {
  return INSTRUCTIONS[state.connection] ?? state.problem;
}

export function tabs() {
  const waiting = state.picture?.status.waitingPods;
  return Object.entries(VIEWS).map(([view, title], index) =>
    h(
      "a",
      {
        href: viewLink(view),
        "aria-current": view === route.view && !route.q && "page",
        "aria-keyshortcuts": index + 1,
      },
      title,
      view === "waiting" && waiting > 0 && h("span.count", null, number(waiting)),
    ),
  );
}

export function connection() {
  const isLate = state.connection === "live" && state.picture && pictureAge() > LATE_SECONDS;
  const [tone, text] = isLate ? ["warn", `${age(pictureAge())} old`] : CONNECTIONS[state.connection];
  return [
    h("span.source", { title: state.source }, state.source),
    h("span", { role: "status" }, badge(tone, text)),
  ];
}

export function banners() {
  const warnings = state.picture?.status.warnings ?? [];
  return [
    isStale() &&
      h(
        "p.banner.bad",
        { "data-key": "stale" },
        // The age is outside the alert, or it would be read out every second.
        h("strong", { role: "alert" }, TROUBLES[state.connection]),
        ` This picture is stale: it is ${age(pictureAge())} old. `,
        h("span.why", null, troubleDetail()),
      ),
    warnings.map((text) => h("p.banner.warn", { role: "alert" }, h("strong", null, "Warning: "), text)),
  ];
}

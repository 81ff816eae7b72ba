// Follows the server's picture, and fetches the pod, node and search that the URL names.

import { route } from "./route.js";
import { state, update } from "./store.js";
import { fetchWithToken } from "./token.js";

// The server answers a poll within 20 seconds, even with no news.
const TIMEOUT_MS = 30_000;
const RETRY_MS = 1000;

class UnauthorizedError extends Error {}

async function get(path, query) {
  const response = await fetchWithToken(`api/${path}?${new URLSearchParams(query)}`, {
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.status === 401) throw new UnauthorizedError("this browser has no valid token");
  if (!response.ok && response.status !== 404) throw new Error(`berth ui answered ${response.status}`);
  return response.json();
}

export async function follow() {
  let after = "";
  for (;;) {
    const answer = await get("picture", { after }).catch((error) => error);
    after = answer?.version ?? "";
    if (answer && !(answer instanceof Error)) {
      const picture = answer.status ? answer : state.picture;
      update({ picture, connection: answer.state, problem: answer.problem, source: answer.source });
    } else {
      update({ connection: answer instanceof UnauthorizedError ? "unauthorized" : "lost" });
      await new Promise((done) => setTimeout(done, RETRY_MS));
    }
    // A hidden tab would keep the server at work, and hold one of the browser's few connections to it.
    if (document.hidden)
      await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
  }
}

const DETAILS = {
  pod: {
    param: "pod",
    query: (key) => ({ namespace: key.split("/")[0], name: key.slice(key.indexOf("/") + 1) }),
  },
  node: { param: "node", query: (name) => ({ name }) },
  search: { param: "q", query: (q) => ({ q }) },
};
const busy = new Set();

/** One request of each kind at a time, so that a held key or a lively cluster cannot pile them up. */
export function fetchDetails() {
  const { picture, connection } = state;
  for (const [kind, { param, query }] of Object.entries(DETAILS)) {
    const key = route[param];
    const known = state[kind]?.key === key ? state[kind] : null;
    if (!key || !picture || busy.has(kind) || (known?.picture === picture && known.connection === connection))
      continue;
    busy.add(kind);
    // A server that is starting again knows of nothing yet, which does not mean that the thing has gone.
    const asked =
      connection === "loading" ? Promise.reject(new Error("berth ui is loading")) : get(kind, query(key));
    asked
      .then(
        (value) => ({ value }),
        (error) => ({ value: known?.value, failed: error.message }),
      )
      .then((outcome) => {
        busy.delete(kind);
        update({ [kind]: { key, picture, connection, ...outcome } });
      });
  }
}

/** What has been fetched for the URL's present choice, if anything. */
export function detail(kind) {
  return state[kind] && state[kind].key === route[DETAILS[kind].param] ? state[kind] : null;
}

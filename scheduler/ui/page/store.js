// All that the page knows. What the reader has chosen is in the URL: see route.js.

export const state = {
  // The last answer that had a status.
  picture: null,
  // The server's state, "lost" if the server does not answer, or "unauthorized" if it refuses the token.
  connection: "loading",
  problem: "",
  source: "",
  // Each is null, or {key, value, failed}. A value of null says that there is no such thing.
  pod: null,
  node: null,
  search: null,
};

export const changes = new EventTarget();

export function update(fields) {
  Object.assign(state, fields);
  changes.dispatchEvent(new Event("change"));
}

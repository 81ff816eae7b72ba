// The access token: taken from `?token=`, shared with this origin's other tabs, and sent with each request.

import { withStorage } from "./storage.js";

const loadToken = () => withStorage((storage) => storage.getItem("token"));

let token = new URLSearchParams(location.search).get("token") ?? loadToken();
// A link that is copied from the address bar must not contain the token.
history.replaceState(null, "", location.pathname + location.hash);

/** Like `fetch`. After a 401 it retries with the stored token, which another tab may have replaced. */
export async function fetchWithToken(url, options) {
  const sentToken = token;
  const headers = sentToken ? { Authorization: `Bearer ${encodeURIComponent(sentToken)}` } : {};
  const response = await fetch(url, { ...options, headers });
  // Only an accepted token is stored, so that an outdated link does not sign the browser out.
  if (response.ok) withStorage((storage) => storage.setItem("token", sentToken));
  if (response.status !== 401) return response;
  token = loadToken() ?? token;
  return token === sentToken ? response : fetchWithToken(url, options);
}

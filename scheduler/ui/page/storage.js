// localStorage, which belongs to one origin. A cookie would also be sent to every other port of the host.

/** Returns the result of `use(localStorage)`, or null if the browser forbids storage. */
export function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

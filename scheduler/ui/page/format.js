// Numbers, amounts and names as people write them.

const NUMBERS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });

export const number = NUMBERS.format;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const percent = (part, whole) => `${whole ? Math.min((100 * part) / whole, 100).toFixed(2) : 0}%`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** GPUs and the like, which are few enough to be shown one by one. */
export const isDevice = (resource) => /\/| devices$/.test(resource);

export function amount(resource, value) {
  if (resource === "cpu") return value > 0 && value < 1000 ? `${value}m` : number(value / 1000);
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource) || value < 1024) return number(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), 6);
  return `${number(value / 1024 ** power)}${"KMGTPE"[power - 1]}i`;
}

export function noun(resource) {
  if (resource === "cpu") return "CPUs";
  return resource.endsWith("/gpu") ? "GPUs" : resource;
}

export function requests(amounts) {
  return Object.entries(amounts)
    .filter(([name, value]) => value && name !== "pods")
    .sort(([a], [b]) => isDevice(b) - isDevice(a))
    .map(([name, value]) => `${amount(name, value)} ${noun(name).replace(/PUs$/, "PU")}`)
    .join(" · ");
}

export function age(seconds) {
  if (seconds == null) return "";
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
  ].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.max(Math.floor(seconds / size), 0)}${unit}`;
}

export function some(names, most) {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${number(rest)} more` : "");
}

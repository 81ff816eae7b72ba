// The theme follows the system's, until the reader chooses the other.

import { withStorage } from "./storage.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const button = document.getElementById("theme");
let chosen = null;

const systemTheme = () => (system.matches ? "dark" : "light");

function apply() {
  document.documentElement.dataset.theme = chosen ?? systemTheme();
  button.setAttribute("aria-pressed", document.documentElement.dataset.theme === "dark");
}

export function startTheme() {
  chosen = withStorage((storage) => storage.getItem("theme"));
  system.addEventListener("change", apply);
  button.addEventListener("click", () => {
    const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    chosen = other === systemTheme() ? null : other;
    withStorage((storage) => (chosen ? storage.setItem("theme", chosen) : storage.removeItem("theme")));
    apply();
  });
  apply();
}

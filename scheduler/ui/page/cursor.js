// Pointing at a node on the map, with the mouse or the arrow keys.

import { h, render } from "./dom.js";
import { amount, noun } from "./format.js";
import { cornerOf, indexAt, neighbour } from "./layout.js";
import { scene } from "./map.js";
import { go, link, nodeLink, route } from "./route.js";

const [cursor, tip, spoken] = ["cursor", "tip", "spoken"].map((id) => document.getElementById(id));
const mapElement = () => document.getElementById("map");
// Names, and not places, so that they stay on their nodes through an update.
let hovered = null;
let keyed = null;

const rowAt = ([group, index]) => scene.layout.groups[group].rows[index];

function placeOf(name) {
  const row = scene.map.names.indexOf(name);
  const group = scene.layout.groups.findIndex((each) => each.rows.includes(row));
  return group < 0 ? null : [group, scene.layout.groups[group].rows.indexOf(row)];
}

const keyedPlace = () => placeOf(keyed) ?? placeOf(route.node) ?? [0, 0];

function nameUnder({ target, clientX, clientY }) {
  const drawing = target.closest?.("#map svg");
  if (!drawing) return null;
  const { left, top } = drawing.getBoundingClientRect();
  const group = [...mapElement().children].indexOf(drawing.parentNode);
  return scene.map.names[rowAt([group, indexAt(scene.layout, clientX - left, clientY - top)])] ?? null;
}

function boundsOf([group, index]) {
  const { left, top } = mapElement().children[group].querySelector("svg").getBoundingClientRect();
  const [x, y] = cornerOf(scene.layout, index);
  return new DOMRect(left + x, top + y, scene.layout.tile.width, scene.layout.tile.height);
}

function describe(row) {
  const { map, lights } = scene;
  const free = ({ name, total, used }) =>
    `${amount(name, Math.max(total[row] - used[row], 0))} of ${amount(name, total[row])} ${noun(name)} free`;
  const rules = lights.get(map.names[row])?.rules ?? [];
  return [
    map.names[row],
    ...(map.closed[row] ? ["Cordoned or not ready"] : []),
    ...rules,
    ...map.resources.filter(({ total }) => total[row]).map(free),
  ];
}

export function refreshCursor() {
  const map = mapElement();
  const place = map && (placeOf(hovered) ?? (map.matches(":focus-visible") && keyedPlace()));
  cursor.hidden = tip.hidden = !place;
  if (!place) return;
  const { x, y, width, height } = boundsOf(place);
  const [name, ...lines] = describe(rowAt(place));
  render(
    tip,
    h("b", null, name),
    lines.map((line) => h("div", null, line)),
  );
  Object.assign(cursor.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
  const fitsBelow = y + height + tip.offsetHeight + 16 < innerHeight;
  tip.style.left = `${Math.max(Math.min(x, innerWidth - tip.offsetWidth - 16), 0)}px`;
  tip.style.top = `${fitsBelow ? y + height + 8 : y - tip.offsetHeight - 8}px`;
}

function moveTo(place) {
  hovered = null;
  keyed = scene.map.names[rowAt(place)];
  spoken.textContent = describe(rowAt(place)).join(". ");
  let scroller = mapElement();
  while (scroller.parentElement && getComputedStyle(scroller).overflowY !== "auto")
    scroller = scroller.parentElement;
  const { top, bottom } = boundsOf(place);
  const ceiling = Math.max(scroller.getBoundingClientRect().top, 0) + 48;
  scroller.scrollBy(0, Math.min(top - ceiling, 0) + Math.max(bottom + 48 - innerHeight, 0));
  refreshCursor();
}

function press(event) {
  if (event.target !== mapElement() || event.ctrlKey || event.metaKey || event.altKey) return;
  const place = keyedPlace();
  const next = neighbour(scene.layout, place, event.key);
  if (next) moveTo(next);
  else if (event.key === "Enter" || event.key === " ") go(nodeLink(scene.map.names[rowAt(place)]));
  else if (event.key.toLowerCase() === "z")
    go(
      link({
        only: route.only ? null : `=${scene.layout.groups[place[0]].value}`,
        group: scene.grouping.name,
      }),
    );
  else return;
  event.preventDefault();
}

function hover(name) {
  if (name === hovered) return;
  hovered = name;
  refreshCursor();
}

export function startCursor() {
  const view = document.getElementById("view");
  view.addEventListener("keydown", press);
  view.addEventListener("pointermove", (event) =>
    hover(event.pointerType === "touch" ? null : nameUnder(event)),
  );
  view.addEventListener("pointerleave", () => hover(null));
  view.addEventListener("click", (event) => {
    const name = nameUnder(event);
    if (!name) return;
    keyed = name;
    hovered = null;
    go(nodeLink(name));
  });
  view.addEventListener("focusin", refreshCursor);
  view.addEventListener("focusout", refreshCursor);
  document.addEventListener(
    "scroll",
    () => {
      hovered = null;
      refreshCursor();
    },
    true,
  );
}

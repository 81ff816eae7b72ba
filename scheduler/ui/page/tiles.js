// Draws a group of nodes. All shapes of one class share one path, so 5,000 nodes take only a few elements.

import { h } from "./dom.js";
import { amount, isDevice } from "./format.js";
import { cornerOf } from "./layout.js";

// A node with more devices than this gets a bar.
export const MOST_CELLS = 16;
const LETTER_WIDTH = 6.6;

const box = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;

/** Names in one cluster tend to differ at the end. */
function shortened(name, width) {
  const most = Math.floor(width / LETTER_WIDTH);
  return name.length <= most ? name : `…${name.slice(1 - most)}`;
}

/** Pairs of a class and a shape: a cell for each device, or else a bar. */
function gauge(resource, row, isClosed, [x, y, width, height], size) {
  const total = resource.total[row];
  const used = Math.min(resource.used[row], total);
  const isScattered = used > 0 && isDevice(resource.name);
  const free = (isClosed && "closed") || (isScattered ? "scattered" : "whole");
  if (!isDevice(resource.name) || total > MOST_CELLS) {
    const split = Math.round((width * used) / total);
    return [
      split > 0 && ["used", box(x, y, split, height)],
      split < width && [free, box(x + split, y, width - split, height)],
    ].filter(Boolean);
  }
  const lines = total > (size === "large" ? 8 : 2) ? 2 : 1;
  const across = Math.ceil(total / lines);
  const gap = size === "large" ? 3 : 1;
  const [stepX, stepY] = [Math.floor((width + gap) / across), Math.floor((height + gap) / lines)];
  return Array.from({ length: total }, (_, cell) => [
    cell < used ? "used" : free,
    box(x + Math.floor(cell / lines) * stepX, y + (cell % lines) * stepY, stepX - gap, stepY - gap),
  ]);
}

function caption(resource, row, isClosed) {
  if (isClosed) return "closed";
  if (!resource.total[row]) return "";
  const free = resource.total[row] - resource.used[row];
  return free > 0 ? `${amount(resource.name, free)} free` : "full";
}

/** `lights` has a reason by node's name, and `ringed` the names to outline. */
export function tiles(group, { map, resource, layout, lights, ringed }) {
  const { width, height, gap, inset, name: size } = layout.tile;
  const [below, above, texts] = [new Map(), new Map(), []];
  const add = (layer, kind, shape) => layer.set(kind, (layer.get(kind) ?? "") + shape);
  const write = (kind, x, y, text) => text && texts.push(h("text", { class: kind, x, y }, text));
  group.rows.forEach((row, index) => {
    const [x, y] = cornerOf(layout, index);
    const [name, isClosed] = [map.names[row], map.closed[row]];
    const light = lights.get(name);
    add(
      below,
      light ? `lit ${light.kind}` : `tile ${resource.total[row] ? "" : "lacking"}`,
      box(x, y, width, height),
    );
    // A smaller tile has room for its reason or its gauge, but not both.
    if (resource.total[row] && (size === "large" || !light)) {
      const area =
        size === "large"
          ? [x + inset, y + 22, width - 2 * inset, 11]
          : [x + inset, y + inset, width - 2 * inset, height - 2 * inset];
      for (const [kind, shape] of gauge(resource, row, isClosed, area, size)) add(above, kind, shape);
    }
    if (size === "large") {
      write(
        `title ${(light ? light.kind === "reason-rest" : !resource.total[row]) ? "faint" : ""}`,
        x + inset,
        y + 15,
        shortened(name, width - 2 * inset),
      );
      write("caption", x + inset, y + 47, caption(resource, row, isClosed));
      write(`letter ${light?.kind}`, x + width - inset - 4, y + 47, light?.mark);
    } else if (size === "medium") {
      write("letter", x + width / 2, y + 14, light?.mark);
    }
    if (isClosed && size !== "large") add(above, "strike", `M${x} ${y + height}l${width} ${-height}`);
    else if (isClosed && resource.total[row])
      add(above, "strike", `M${x + inset} ${y + 33}l${width - 2 * inset} -11`);
    if (ringed.has(name)) add(above, "ring", box(x - 1, y - 1, width + 2, height + 2));
  });
  const paths = (layer) =>
    [...layer.keys()]
      .sort((a, b) => (a === "strike") - (b === "strike"))
      .map((kind) => h("path", { class: kind, d: layer.get(kind) }));
  const extent = {
    width: layout.columns * (width + gap) - gap,
    height: cornerOf(layout, group.rows.length - 1)[1] + height,
  };
  return h("svg", { ...extent, "aria-hidden": "true" }, paths(below), paths(above), texts);
}

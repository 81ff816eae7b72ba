// Where each node goes on the map. A node is known by its row in the picture's columns.

import { byName } from "./format.js";

// The largest size is taken whose `most` nodes are not passed. Lengths are in pixels.
const SIZES = [
  { name: "large", most: 160, width: 86, height: 54, gap: 6, inset: 7 },
  { name: "medium", most: 1200, width: 33, height: 19, gap: 4, inset: 2 },
  { name: "small", most: Infinity, width: 15, height: 7, gap: 3, inset: 0 },
];
// These two match map.css.
const CARD_GAP = 12;
const CARD_EDGES = 26;
const LEAST_CARD = 150;

const sortedRows = new WeakMap();

function rowsByName(map) {
  if (!sortedRows.has(map))
    sortedRows.set(
      map,
      [...map.names.keys()].sort((a, b) => byName(map.names[a], map.names[b])),
    );
  return sortedRows.get(map);
}

/** Groups and nodes that have the resource come first. The rest of the order is by name, so that nothing jumps. */
export function groupsOf(map, grouping, resource, isWanted) {
  const rows = rowsByName(map)
    .filter(isWanted)
    .sort((a, b) => !resource.total[a] - !resource.total[b]);
  const groups = [...Map.groupBy(rows, (row) => grouping.values[grouping.codes[row]])].map(
    ([value, its]) => ({ value, rows: its }),
  );
  const lacks = (group) => !resource.total[group.rows[0]];
  return groups.sort((a, b) => lacks(a) - lacks(b) || !a.value - !b.value || byName(a.value, b.value));
}

/** Cards of one width, `across` of them in a line, each with `columns` tiles in a line. */
export function layOut(groups, width) {
  const counts = groups.map((group) => group.rows.length);
  const total = counts.reduce((a, b) => a + b, 0);
  const size = SIZES.find((each) => total <= each.most);
  const pitch = size.width + size.gap;
  // A card may be up to twice as tall as it is wide.
  const fewest = Math.ceil(Math.sqrt((Math.max(...counts) * (size.height + size.gap)) / pitch / 2));
  const wanted = Math.max(Math.max(fewest, 2) * pitch - size.gap + CARD_EDGES, LEAST_CARD);
  const fitting = Math.max(Math.floor((width + CARD_GAP) / (wanted + CARD_GAP)), 1);
  // No more lines than are needed, and the last as full as it can be.
  const across = Math.ceil(groups.length / Math.ceil(groups.length / fitting));
  const inner = (width + CARD_GAP) / across - CARD_GAP - CARD_EDGES + size.gap;
  const columns = Math.max(Math.min(Math.floor(inner / pitch), Math.max(...counts)), 1);
  const stretched = Math.min(Math.floor(inner / columns) - size.gap, 180);
  const tile = size.name === "large" ? { ...size, width: stretched } : size;
  return { groups, across, columns, tile };
}

export function cornerOf({ columns, tile }, index) {
  return [
    (index % columns) * (tile.width + tile.gap),
    Math.floor(index / columns) * (tile.height + tile.gap),
  ];
}

export function indexAt({ columns, tile }, x, y) {
  const column = Math.floor(x / (tile.width + tile.gap));
  return column < columns ? Math.floor(y / (tile.height + tile.gap)) * columns + column : -1;
}

/** The place, as [group, index], that a key leads to. At an edge it is the same place. */
export function neighbour({ groups, across, columns }, [group, index], key) {
  const last = (each) => groups[each].rows.length - 1;
  const lastLine = (each) => last(each) - (last(each) % columns);
  const inColumn = (each, line) => [each, Math.min(line + (index % columns), last(each))];
  const final = groups.length - 1;
  switch (key) {
    case "ArrowRight":
      if (index < last(group)) return [group, index + 1];
      return group < final ? [group + 1, 0] : [group, index];
    case "ArrowLeft":
      if (index > 0) return [group, index - 1];
      return group > 0 ? [group - 1, last(group - 1)] : [group, index];
    case "ArrowDown":
      if (index < lastLine(group)) return [group, Math.min(index + columns, last(group))];
      return group + across <= final ? inColumn(group + across, 0) : [group, index];
    case "ArrowUp":
      if (index >= columns) return [group, index - columns];
      return group >= across ? inColumn(group - across, lastLine(group - across)) : [group, index];
    case "Home":
      return [0, 0];
    case "End":
      return [final, last(final)];
    default:
      return null;
  }
}

// Why the chosen pod is kept off each node, in the few groups that the map can tell apart.

import { detail } from "./feed.js";

const LETTERS = "ABCD";

/** Each has a `mark` and a `kind`, which is its class. The nearest to fitting come first. */
export function reasons() {
  const answer = detail("pod")?.value;
  if (!answer || answer.pod.node) return [];
  const meant = answer.reasons.filter((each) => !each.foreign);
  // If no node is meant for the pod, their rules are the whole story.
  const main = (meant.length ? meant : answer.reasons).slice(0, LETTERS.length);
  const found = main.map((each, index) => ({ ...each, mark: LETTERS[index], kind: `reason-${index}` }));
  const rest = answer.reasons.filter((each) => !main.includes(each));
  if (!rest.length) return found;
  const rules = [...new Set(rest.flatMap((each) => each.foreign || each.rules))];
  const title = rest.every((each) => each.foreign) ? "Not for this pod" : "Other reasons";
  return [
    ...found,
    {
      nodes: rest.flatMap((each) => each.nodes),
      rules: [title],
      details: rules.slice(0, 6),
      mark: "–",
      kind: "reason-rest",
    },
  ];
}

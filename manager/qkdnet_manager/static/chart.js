import { shape } from "./dom.js";

const MARGIN = { left: 62, right: 6, top: 8, bottom: 20 };

function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * [1, 2, 3, 4, 5, 6, 8, 10].find((step) => step * decade >= value);
}

// Plots `value(round)` where it is not null, on an axis that includes zero. `limit` is { value, label }.
export function plot(svg, rounds, { value, label, lowestTop, limit }) {
  const { width, height } = svg.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const points = rounds.map((round) => [round.number, value(round)]).filter(([, level]) => level != null);
  const top = roundUp(Math.max(lowestTop, 1.2 * (limit?.value ?? 0), ...points.map(([, level]) => 1.05 * level)));
  const deepest = Math.min(0, ...points.map(([, level]) => 1.05 * level));
  const floor = deepest && -roundUp(-deepest);
  const ceiling = Math.max(top, -floor / 2); // or its label would lie on zero's
  const lowest = floor && Math.min(floor, -ceiling / 2);
  const y = (level) => bottom - ((bottom - MARGIN.top) * (level - lowest)) / (ceiling - lowest);
  const rule = (kind, level) => shape("line", { class: kind, x1: MARGIN.left, x2: right, y1: y(level), y2: y(level) });
  const parts = [0, lowest || ceiling / 2, ceiling].flatMap((level) => [
    rule("grid", level),
    shape("text", { x: MARGIN.left - 8, y: y(level) + 4, "text-anchor": "end" }, label(level)),
  ]);
  if (limit) {
    const caption = shape("text", { class: "limit", x: MARGIN.left + 4, y: y(limit.value) - 5 }, limit.label);
    parts.push(rule("limit", limit.value), caption);
  }
  if (rounds.length) {
    const [first, last] = [rounds[0].number, rounds.at(-1).number];
    const x = (number) => right - ((right - MARGIN.left) * (last - number)) / Math.max(1, last - first);
    parts.push(
      shape("polyline", { class: "trace", points: points.map(([number, level]) => `${x(number)},${y(level)}`).join(" ") }),
      ...points.map(([number, level]) => shape("circle", { cx: x(number), cy: y(level), r: 2 })),
      shape("text", { x: right, y: height - 3, "text-anchor": "end" }, `round ${last}`),
      shape("text", { x: MARGIN.left, y: height - 3 }, first < last ? `round ${first}` : ""),
    );
  }
  svg.replaceChildren(...parts);
}

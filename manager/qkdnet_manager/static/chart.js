const MARGIN = { left: 62, right: 6, top: 8, bottom: 20 };

function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * [1, 2, 3, 4, 6, 10].find((step) => step * decade >= value);
}

// Draws [round number, value] points, oldest first, on an axis from zero to at least `lowestTop`.
export function plot(svg, points, label, lowestTop) {
  const { width, height } = svg.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const top = roundUp(Math.max(lowestTop, ...points.map(([, value]) => 1.05 * value)));
  const y = (value) => bottom - ((bottom - MARGIN.top) * value) / top;
  const parts = [0, top / 2, top].flatMap((value) => [
    shape("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, label(value)),
  ]);

  if (points.length) {
    const [first, last] = [points[0][0], points.at(-1)[0]];
    const x = (round) => right - ((right - MARGIN.left) * (last - round)) / Math.max(1, last - first);
    const trace = points.map(([round, value]) => `${x(round)},${y(value)}`).join(" ");
    parts.push(
      shape("polyline", { class: "trace", points: trace }),
      ...points.map(([round, value]) => shape("circle", { cx: x(round), cy: y(value), r: 2 })),
      shape("text", { x: right, y: height - 3, "text-anchor": "end" }, `round ${last}`),
      shape("text", { x: MARGIN.left, y: height - 3 }, first < last ? `round ${first}` : ""),
    );
  }
  svg.replaceChildren(...parts);
}

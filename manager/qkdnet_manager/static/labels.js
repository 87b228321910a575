// Keeps the map's labels off each other and off the nodes.

const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
const SHIFTS = [[0, 0], [0, -14], [0, 14], [-20, 0], [20, 0], [0, -28], [0, 28], [-36, 0], [36, 0], [0, -52], [-44, -16], [44, -16], [0, -36]];

// In order of importance, each text takes the nearest free place, or is hidden if there is none.
export function untangle(svg, texts, obstacles) {
  const [right, bottom] = [svg.clientWidth, svg.clientHeight];
  const taken = obstacles.map((obstacle) => obstacle.getBBox());
  const isFree = (box) => box.y >= 0 && box.y + box.height <= bottom && !taken.some((other) => overlap(box, other));
  for (const [text, { x, y, width, height }] of texts.filter((text) => text.textContent).map((text) => [text, text.getBBox()])) {
    const places = SHIFTS.map(([dx, dy]) => ({ x: Math.max(0, Math.min(x + dx, right - width)), y: y + dy, width, height }));
    const place = places.find(isFree);
    text.setAttribute("visibility", place ? "visible" : "hidden");
    if (!place) continue;
    text.setAttribute("transform", `translate(${place.x - x} ${place.y - y})`);
    taken.push(place);
  }
}

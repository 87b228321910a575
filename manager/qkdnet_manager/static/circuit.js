// Draws the gates that the channel reports, one column each.

import { shape } from "./dom.js";

const [LEFT, COLUMN, ROW] = [64, 74, 56];
const NAMES = { id: "fibre", h: "H", cx: "X", cry: "Ry", ry: "Ry", rz: "Rz", rx: "Rx" };

// `outcomes` are by the role of whoever measures: the sender, Eve and the receiver.
export function drawCircuit(svg, { wires, gates }, outcomes) {
  const [width, level] = [LEFT + COLUMN * gates.length, (wire) => ROW * (wire + 0.5)];
  const parts = wires.flatMap((name, wire) => [
    shape("text", { x: 0, y: level(wire) + 4 }, name),
    shape("line", { x1: LEFT - 10, x2: width, y1: level(wire), y2: level(wire) }),
  ]);
  for (const [column, gate] of gates.entries()) {
    const [x, y] = [LEFT + COLUMN * (column + 0.5), level(gate.wires.at(-1))];
    if (gate.wires.length > 1) {
      parts.push(shape("line", { x1: x, x2: x, y1: level(gate.wires[0]), y2: y }), shape("circle", { cx: x, cy: level(gate.wires[0]), r: 4 }));
    }
    const isMeasure = gate.name === "measure";
    const [top, bottom] = isMeasure ? [["sender", "Eve", "receiver"][gate.role], `reads ${outcomes[gate.role] ?? "?"}`] : [NAMES[gate.name], gate.angle];
    parts.push(
      shape("rect", { class: isMeasure ? `reads-${gate.role}` : gate.name, x: x - 31, y: y - 20, width: 62, height: 40, rx: 6 }),
      shape("text", { class: "gate", x, y: y + (bottom ? -3 : 4) }, top),
      shape("text", { class: "gate", x, y: y + 12 }, bottom ?? ""),
    );
  }
  Object.assign(svg.style, { width: `${width}px`, height: `${ROW * wires.length}px` });
  svg.replaceChildren(...parts);
}

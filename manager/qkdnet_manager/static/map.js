// Nodes on an ellipse, and links that can be chosen by pointer or keyboard.

import { shape } from "./dom.js";
import * as format from "./format.js";

const shortened = (name) => (name.length > 14 ? `${name.slice(0, 13)}…` : name);

export class NetworkMap {
  constructor(svg, onChoose) {
    Object.assign(this, { svg, onChoose, drawn: new Map(), layout: "" });
  }

  show(links, chosenId) {
    const layout = JSON.stringify([this.svg.clientWidth, links.map((link) => link.between)]);
    if (layout !== this.layout) this.draw(links);
    this.layout = layout;
    for (const link of links) {
      const { group, label, detail } = this.drawn.get(link.id);
      group.dataset.tone = link.state;
      group.setAttribute("aria-pressed", link.id === chosenId);
      label.textContent = link.state === "running" && link.profile === "secure" ? format.rate(link.key_rate_bps) : link.state;
      detail.textContent = `${link.length_km} km${link.eve ? " · Eve is listening" : ""}`;
    }
  }

  draw(links) {
    const nodes = [...new Set(links.flatMap((link) => link.between))];
    const [width, height] = [this.svg.clientWidth, nodes.length === 2 ? 76 : Math.min(560, 150 + 30 * nodes.length)];
    const places = new Map(
      nodes.map((name, index) => {
        const angle = Math.PI + (2 * Math.PI * index) / nodes.length;
        const [across, down] = [Math.min(width / 2 - 48, 400), height / 2 - 36];
        return [name, [width / 2 + across * Math.cos(angle), height / 2 - 6 + down * Math.sin(angle)]];
      }),
    );
    this.svg.style.height = `${height}px`;
    this.drawn = new Map(links.map((link) => [link.id, this.drawLink(link, ...link.between.map((end) => places.get(end)))]));
    this.svg.replaceChildren(
      ...[...this.drawn.values()].map(({ group }) => group),
      ...[...places].flatMap(([name, [x, y]]) => [
        shape("circle", { class: "node", cx: x, cy: y, r: 13 }),
        shape("text", { class: "name", x, y: y + 31 }, shortened(name)),
      ]),
    );
  }

  drawLink(link, [x1, y1], [x2, y2]) {
    const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
    const group = shape("g", { class: "link", tabindex: 0, role: "button", "aria-label": `Link ${link.id}` });
    const [label, detail] = [shape("text", { class: "name", x, y: y - 10 }), shape("text", { x, y: y + 19 })];
    group.append(shape("line", { class: "halo", x1, y1, x2, y2 }), shape("line", { class: "fibre", x1, y1, x2, y2 }), label, detail);
    group.addEventListener("click", () => this.onChoose(link.id));
    group.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      this.onChoose(link.id);
    });
    return { group, label, detail };
  }
}

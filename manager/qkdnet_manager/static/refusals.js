// The latest connections and requests that the nodes have refused, with the reason for each.

import { element } from "./dom.js";
import * as format from "./format.js";

export class Refusals {
  constructor(parts) {
    this.parts = parts;
  }

  // The rows change only with their content, so that a reason can be selected and copied.
  show(refusals) {
    this.parts["all-refusals"].hidden = !refusals.length;
    const content = JSON.stringify(refusals);
    if (content === this.content) return;
    this.content = content;
    this.parts.refusals.replaceChildren(...refusals.map(entry));
  }
}

function entry({ time, node, address, caller, request, status, reason, injected, count }) {
  const item = element("li", "", { className: injected ? "injected" : "" });
  const who = caller && address ? `${caller} at ${address}` : caller || address;
  const facts = [new Date(1000 * time).toLocaleTimeString(), node, who, request ?? "connection", status, count > 1 && `${format.count(count)} times`];
  item.append(element("span", reason), element("span", facts.filter(Boolean).join(" · "), { className: "quiet" }));
  return item;
}

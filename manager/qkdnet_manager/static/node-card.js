// The node that is chosen on the map, with the keys that each of its applications has had.

import * as format from "./format.js";
import { Injection } from "./injection.js";
import { SortableTable } from "./sortable-table.js";

const counted = (title, field, isBad = false) => ({
  title,
  value: (sae) => sae[field],
  text: (sae) => (sae[field] == null ? "–" : format.count(sae[field])),
  dress: (cell, sae) => cell.classList.toggle("bad", isBad && sae[field] > 0),
});

const COLUMNS = [
  { title: "SAE", isWords: true, value: (sae) => sae.name },
  counted("Keys drawn", "keys_issued"),
  counted("Draws refused", "draws_refused", true),
  counted("Keys fetched", "keys_fetched"),
  counted("Fetches refused", "fetches_refused", true),
];

export class NodeCard {
  constructor(parts) {
    Object.assign(this, { parts, table: new SortableTable(parts.saes, COLUMNS), injection: new Injection(parts.injection) });
  }

  show(node) {
    const { parts } = this;
    parts.node.hidden = !node;
    if (!node) return;
    parts["node-name"].textContent = node.name;
    parts["node-state"].textContent = node.up ? "up" : node.revoked ? "revoked" : "down";
    parts["node-state"].dataset.tone = node.up ? "running" : "down";
    parts["node-facts"].textContent = node.saes.length ? "Its applications, counted since the node started" : "It serves no application, and only relays.";
    parts.saes.hidden = !node.saes.length;
    this.table.show(node.saes);
    this.injection.show(node);
  }
}

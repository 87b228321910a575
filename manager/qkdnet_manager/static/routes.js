// The list of routes, and a demonstration that makes one.

import { call } from "./api.js";
import { act, element, onSubmit } from "./dom.js";
import * as format from "./format.js";

const MOST_SHOWN = 6;

export class Routes {
  constructor(form, list) {
    Object.assign(this, { form, list, fields: form.elements });
    onSubmit(form, "Sending…", () => this.send());
  }

  // Returns those that it lists, for the map to draw in the same colours.
  // Beside coloured links they would be clutter, so then it has only the one that the user sent.
  show(nodes, routes, isSparing) {
    this.form.hidden = nodes.length < 3;
    const names = JSON.stringify(nodes.map(({ name }) => name));
    if (names !== this.names) {
      this.names = names;
      for (const field of [this.fields.source, this.fields.destination]) field.replaceChildren(...nodes.map(({ name }) => new Option(name, name)));
      this.fields.destination.selectedIndex = Math.ceil((nodes.length - 1) / 2);
    }
    if (this.fields.repeat.checked && this.form.ariaBusy !== "true") act(this.form, null, () => this.send());

    const { source, destination } = this.fields;
    const isAsked = (route) => route.source === source.value && route.destination === destination.value;
    const wanted = routes.filter((route) => (route.in_use && !isSparing) || (isAsked(route) && this.hasSent));
    const shown = wanted.sort((a, b) => isAsked(b) - isAsked(a)).slice(0, MOST_SHOWN);
    this.list.replaceChildren(
      ...shown.map((route, index) => {
        const way = route.reason ? `${route.source}: ${route.reason}` : route.path.join(" › ") || `${route.source} to ${route.destination}`;
        const row = element("li", `${way} · ${format.bits(route.relayed_bits)} relayed`);
        row.dataset.ink = index;
        return row;
      }),
      ...(wanted.length > shown.length ? [element("li", `and ${wanted.length - shown.length} more`)] : []),
    );
    return shown;
  }

  async send() {
    this.hasSent = true;
    const journey = { source: this.fields.source.value, destination: this.fields.destination.value };
    const key = await call("POST", "routes/demonstration", journey);
    return `Both ends have the key with fingerprint ${key.fingerprint}.`;
  }
}

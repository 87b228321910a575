// The map, and the card of the link that is chosen on it.

import { call } from "./api.js";
import { partsOf } from "./dom.js";
import { LinkCard } from "./link-card.js";
import { NetworkMap } from "./map.js";

export class NetworkView {
  constructor(root, onChange) {
    this.parts = partsOf(root);
    this.map = new NetworkMap(this.parts.map, (id) => {
      this.chosenId = id;
      onChange();
    });
  }

  async refresh() {
    this.methods ??= await call("GET", "methods");
    const askedAt = performance.now();
    const links = await call("GET", "links");
    const link = links.find(({ id }) => id === this.chosenId) ?? links[0];
    this.map.show(links, link.id);
    if (this.card?.id !== link.id) {
      this.card = new LinkCard(link, this.methods);
      this.parts.card.replaceChildren(this.card.root);
    }
    await this.card.show(link, askedAt);
  }
}

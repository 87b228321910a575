// How hard a link is pressed: the share of its key that is used, and how full its pool is.

import { partsOf } from "./dom.js";

export function stockBits(link) {
  const pools = Object.values(link.pools).filter(Boolean);
  return pools.length ? pools.reduce((sum, pool) => sum + pool.available_bits, 0) : null;
}

export const shareUsed = (link) => (link.key_rate_bps > 0 ? link.used_bps / link.key_rate_bps : null);
export const shareFull = (link) => (stockBits(link) == null ? null : stockBits(link) / link.pool_max_bits);

const STORED_AS = "qkdnet-colour";
// For each way of colouring: a link's figure, how grave that is from 0 to 1, and the words at the scale's ends.
const SCALES = {
  use: { share: shareUsed, gravity: (share) => share, least: "none of its key is used", most: "all" },
  stock: { share: shareFull, gravity: (share) => 1 - share, least: "its pool is full", most: "empty" },
};

export function colourFor(gravity) {
  const share = Math.min(1, Math.max(0, gravity));
  const [from, to, way] = share < 0.6 ? ["calm", "busy", share / 0.6] : ["busy", "grave", (share - 0.6) / 0.4];
  return `color-mix(in oklab, var(--${to}) ${Math.round(100 * way)}%, var(--${from}))`;
}

export class Colouring {
  constructor(root, onChange) {
    Object.assign(this, { parts: partsOf(root), choice: root.querySelector("select") });
    this.choice.addEventListener("change", () => {
      localStorage.setItem(STORED_AS, this.choice.value);
      onChange();
    });
  }

  // Returns a link's `colour` and `share`, or nothing if links go by their state.
  show(hasPositions) {
    const wanted = localStorage.getItem(STORED_AS) ?? (hasPositions ? "use" : "state");
    if (this.choice.value !== wanted) this.choice.value = wanted;
    const scale = SCALES[wanted];
    this.parts.legend.hidden = !scale;
    if (!scale) return null;
    this.parts.least.textContent = scale.least;
    this.parts.most.textContent = scale.most;
    const colour = (link) => (scale.share(link) == null ? "var(--quiet)" : colourFor(scale.gravity(scale.share(link))));
    return { colour, share: scale.share };
  }
}

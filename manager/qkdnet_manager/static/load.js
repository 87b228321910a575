// How hard a link is pressed: the share of its key that is used, and how full its pool is.

import { partsOf } from "./dom.js";

export function stockBits(link) {
  const pools = Object.values(link.pools).filter(Boolean);
  return pools.length ? pools.reduce((sum, pool) => sum + pool.available_bits, 0) : null;
}

export const shareUsed = (link) => (link.key_rate_bps > 0 ? link.used_bps / link.key_rate_bps : null);
export const shareFull = (link) => (stockBits(link) == null ? null : stockBits(link) / link.pool_max_bits);

// For each way of colouring: how grave a link's case is, from 0 to 1, and the words at the scale's ends.
const SCALES = {
  use: { gravity: shareUsed, least: "none of its key is used", most: "all" },
  stock: { gravity: (link) => (shareFull(link) == null ? null : 1 - shareFull(link)), least: "its pool is full", most: "empty" },
};

export function colourFor(gravity) {
  const share = Math.min(1, Math.max(0, gravity));
  const [from, to, way] = share < 0.6 ? ["calm", "busy", share / 0.6] : ["busy", "grave", (share - 0.6) / 0.4];
  return `color-mix(in oklab, var(--${to}) ${Math.round(100 * way)}%, var(--${from}))`;
}

export class Colouring {
  constructor(root, onChange) {
    Object.assign(this, { root, parts: partsOf(root), choice: root.querySelector("select") });
    this.choice.value = localStorage.getItem("qkdnet-colour") ?? "state";
    this.choice.addEventListener("change", () => {
      localStorage.setItem("qkdnet-colour", this.choice.value);
      onChange();
    });
  }

  // Returns a link's colour, or nothing where its state gives that.
  show() {
    const scale = SCALES[this.choice.value];
    this.parts.legend.hidden = !scale;
    if (!scale) return () => "";
    this.parts.least.textContent = scale.least;
    this.parts.most.textContent = scale.most;
    return (link) => (scale.gravity(link) == null ? "var(--quiet)" : colourFor(scale.gravity(link)));
  }
}

// Places nodes where they lie, with north at the top.

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const span = (values) => Math.max(...values) - Math.min(...values);
const LEAST_PIXELS_APART = 24;

// Each name's place in degrees of latitude, or null if too few have a position.
export function onEarth(nodes, links) {
  const known = nodes.filter(({ position }) => position);
  if (2 * known.length <= nodes.length) return null;
  const shrink = Math.cos((Math.PI / 180) * mean(known.map(({ position }) => position.lat)));
  const east = ({ lon }) => (lon - known[0].position.lon + 540) % 360; // it may cross the 180th meridian
  const places = new Map(known.map(({ name, position }) => [name, [shrink * east(position), -position.lat]]));
  if (!extent(places).some(Boolean)) return null;
  // One with no position lies among its neighbours.
  for (const { name } of nodes.filter(({ position }) => !position)) {
    const near = links.filter(({ between }) => between.includes(name)).flatMap(({ between }) => between.filter((end) => places.has(end)));
    const points = (near.length ? near : [...places.keys()]).map((other) => places.get(other));
    places.set(name, [0, 1].map((axis) => mean(points.map((point) => point[axis]))));
  }
  return places;
}

export const extent = (places) => [0, 1].map((axis) => span([...places.values()].map((point) => point[axis])));

// Sites in one town would hide each other on the map of a country, so they are moved apart a little.
export function spreadOut(places, [width, height]) {
  const points = [...places.values()];
  for (let round = 0; round < 40; round += 1) {
    for (const [index, a] of points.entries()) {
      for (const b of points.slice(0, index)) {
        const distance = Math.hypot(a[0] - b[0], a[1] - b[1]);
        if (distance >= LEAST_PIXELS_APART) continue;
        const angle = distance ? Math.atan2(a[1] - b[1], a[0] - b[0]) : 2.4 * index;
        for (const [axis, way] of [Math.cos(angle), Math.sin(angle)].entries()) {
          const step = (way * (LEAST_PIXELS_APART - distance)) / 2;
          const within = (value) => Math.min([width, height][axis] - 12, Math.max(12, value));
          [a[axis], b[axis]] = [within(a[axis] + step), within(b[axis] - step)];
        }
      }
    }
  }
  return places;
}

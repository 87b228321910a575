// Places nodes so that their distances follow their hop counts, by stress majorisation.

function hopCounts(names, links) {
  const hops = names.map((a) => names.map((b) => (a === b ? 0 : Infinity)));
  for (const { between } of links) {
    const [a, b] = between.map((name) => names.indexOf(name));
    hops[a][b] = hops[b][a] = 1;
  }
  for (const via of hops.keys()) {
    for (const row of hops) for (const to of row.keys()) row[to] = Math.min(row[to], row[via] + hops[via][to]);
  }
  const apart = Math.max(...hops.flat().filter(Number.isFinite)) + 1;
  return hops.map((row) => row.map((count) => Math.min(count, apart)));
}

function relax(points, hops) {
  let stress = 0;
  for (const [i, own] of points.entries()) {
    let [x, y, total] = [0, 0, 0];
    for (const [j, other] of points.entries()) {
      if (i === j) continue;
      const [dx, dy, weight] = [own[0] - other[0], own[1] - other[1], hops[i][j] ** -2];
      const distance = Math.hypot(dx, dy) || 1e-6;
      x += weight * (other[0] + (hops[i][j] * dx) / distance);
      y += weight * (other[1] + (hops[i][j] * dy) / distance);
      total += weight;
      stress += weight * (distance - hops[i][j]) ** 2;
    }
    points[i] = [x / total, y / total];
  }
  return stress;
}

// Turns the longest axis to lie across the page, with the first node on the left.
function levelled(points) {
  const mean = (value) => points.reduce((sum, point) => sum + value(point), 0) / points.length;
  const [cx, cy] = [mean(([x]) => x), mean(([, y]) => y)];
  const angle = Math.atan2(mean(([x, y]) => 2 * (x - cx) * (y - cy)), mean(([x, y]) => (x - cx) ** 2 - (y - cy) ** 2)) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const turned = points.map(([x, y]) => [(x - cx) * cos + (y - cy) * sin, (y - cy) * cos - (x - cx) * sin]);
  return turned[0][0] > 0 ? turned.map(([x, y]) => [-x, y]) : turned;
}

// Each name's place, from 0 to 1 on both axes. If the nodes lie in a line, `isFlat` says so.
export function layOut(names, links) {
  const hops = hopCounts(names, links);
  // It can settle in a tangle, so it starts from several fixed arrangements and keeps the best.
  const attempts = [1, 2.4, 3.9, 5.3, 7.7, 11.1].slice(0, names.length > 60 ? 2 : 6).map((step) => {
    const points = names.map((_, index) => [Math.cos(step * index), Math.sin(step * index * 1.3)]);
    let stress;
    for (let round = 0; round < 200; round += 1) stress = relax(points, hops);
    return { points, stress };
  });
  const points = levelled(attempts.sort((a, b) => a.stress - b.stress)[0].points);
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const span = (values) => Math.max(...values) - Math.min(...values);
  const isFlat = span(ys) < 0.5;
  const share = (values, index) => (values[index] - Math.min(...values)) / span(values);
  return { isFlat, places: new Map(names.map((name, i) => [name, [share(xs, i), isFlat ? 0.5 : share(ys, i)]])) };
}

// Checks a zone's outline as `torchsal.Zone` does. Corners are whole pixels, so the arithmetic is exact.

// Returns 1 or -1 for the side of the line from `a` to `b` on which `c` lies, and 0 if it lies on that line.
function sideOf([ax, ay], [bx, by], [cx, cy]) {
  return Math.sign((bx - ax) * (cy - ay) - (by - ay) * (cx - ax));
}

function liesOn(point, [start, end]) {
  return sideOf(start, end, point) === 0 && [0, 1].every(axis => (point[axis] - start[axis]) * (point[axis] - end[axis]) <= 0);
}

function edgesCross([a, b], [c, d]) {
  return sideOf(a, b, c) * sideOf(a, b, d) < 0 && sideOf(c, d, a) * sideOf(c, d, b) < 0;
}

// In a simple polygon no two edges cross, and a corner lies only on its own two edges.
function isSimplePolygon(corners) {
  const edges = corners.map((corner, index) => [corner, corners[(index + 1) % corners.length]]);
  const hasCrossing = edges.some(one => edges.some(other => edgesCross(one, other)));
  return !hasCrossing && corners.every(corner => edges.filter(edge => liesOn(corner, edge)).length === 2);
}

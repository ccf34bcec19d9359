// Draws options on a picture. A shape has its `tool`, its `points` in pixels, and a `name` or a `frame`.
const TOOLS = ["keep", "add", "drop", "ignore", "line", "zone"];

// Returns null for any other option, and for a painted mask.
function shapeOf({option, text, path}) {
  const tool = option.slice(2), named = tool === "line" || tool === "zone";
  if (!TOOLS.includes(tool) || path) return null;
  const end = text.lastIndexOf(named ? "=" : ":"), before = text.slice(0, Math.max(end, 0));
  const numbers = text.slice(end + 1).split(",").map(Number);
  const points = numbers.flatMap((x, index) => index % 2 ? [] : [[x, numbers[index + 1]]]);
  return named ? {tool, points, name: before} : {tool, points, frame: before ? Number(before.split("=").at(-1)) : undefined};
}

// Returns the means to draw one group of these classes. Sizes are in pixels of the screen, and places in the frame's.
function penOn(picture, classes) {
  const group = append(picture, "g", {class: classes}), unit = width / (picture.getBoundingClientRect().width || width);
  const within = (value, limit, margin) => Math.max(Math.min(margin, limit / 2), Math.min(value, limit - margin));
  return {
    unit,
    add: (tag, attributes) => append(group, tag, attributes),
    dot: ([cx, cy], radius) => append(group, "circle", {cx, cy, r: radius * unit}),
    box: ([x1, y1], [x2, y2]) =>
      append(group, "rect", {x: Math.min(x1, x2), y: Math.min(y1, y2), width: Math.abs(x2 - x1), height: Math.abs(y2 - y1)}),
    label(text, x, y, size) {
      const label = append(group, "text", {y: within(y, height, 10 * unit), "font-size": size * unit}, text);
      label.setAttribute("x", within(x, width, label.getComputedTextLength() / 2 + 3 * unit));
    },
  };
}

function drawLine(pen, [x1, y1], [x2, y2]) {
  pen.add("line", {x1, y1, x2, y2});
  pen.dot([x1, y1], 3);
  const reach = 22 * pen.unit / (Math.hypot(x2 - x1, y2 - y1) || 1), x = (x1 + x2) / 2, y = (y1 + y2) / 2;
  pen.label("left", x + reach * (y2 - y1), y - reach * (x2 - x1), 11);
  pen.label("right", x - reach * (y2 - y1), y + reach * (x2 - x1), 11);
}

function drawShape(picture, {tool, points, name}) {
  const pen = penOn(picture, `shape ${tool}`), [first, second] = points;
  if (!second) {
    pen.dot(first, 5);
  } else if (tool === "line") {
    drawLine(pen, first, second);
    pen.label(name, first[0], first[1] + (first[1] < second[1] ? -12 : 12) * pen.unit, 14);
  } else if (tool === "zone") {
    pen.add("polygon", {points: points.join(" ")});
    pen.label(name, ...[0, 1].map(axis => points.reduce((sum, point) => sum + point[axis], 0) / points.length), 14);
  } else {
    pen.box(first, second);
  }
}

// An unfinished shape is dashed, open and not filled. It reaches to `next`, if its next point is being aimed.
function drawUnfinished(picture, {tool, points, next, isDragged}) {
  const pen = penOn(picture, `shape unfinished ${tool}`), [first] = points;
  if (tool === "zone" && !isDragged) pen.add("polyline", {points: [...points, ...(next ? [next] : [])].join(" ")});
  else if (next && tool === "line") drawLine(pen, first, next);
  else if (next) pen.box(first, next);
  for (const point of points) pen.dot(point, point === first ? 6 : 3);
  if (!isDragged) pen.label("unfinished", first[0], first[1] - 16 * pen.unit, 12);
}

function drawCrosshair(picture, [x, y]) {
  const pen = penOn(picture, "shape crosshair"), arm = 12 * pen.unit, d = `M${x - arm} ${y}h${2 * arm}M${x} ${y - arm}v${2 * arm}`;
  pen.add("path", {d, class: "rim"});
  pen.add("path", {d});
  pen.label(`${x},${y}`, x, y + (y + 3 * arm < height ? 2 : -2) * arm, 12);
}

for (const picture of $$(".counted")) {
  for (const shape of run.options.map(shapeOf)) if (shape?.name) drawShape(picture, shape);
}

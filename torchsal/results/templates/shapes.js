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

function append(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function drawShape(picture, {tool, points, name}) {
  const group = append(picture, "g", {class: `shape ${tool}`});
  const unit = width / (picture.getBoundingClientRect().width || width);  // A pixel of the screen, in those of the frame.
  const within = (value, limit, margin) => Math.max(margin * unit, Math.min(value, limit - margin * unit));
  const label = (text, x, y, size) =>
    append(group, "text", {x: within(x, width, 20), y: within(y, height, 10), "font-size": size * unit}, text);
  const [[x1, y1], [x2, y2] = []] = points;
  if (points.length === 1) {
    append(group, "circle", {cx: x1, cy: y1, r: 5 * unit});
  } else if (tool === "line") {
    append(group, "line", {x1, y1, x2, y2});
    append(group, "circle", {cx: x1, cy: y1, r: 3 * unit});
    const reach = 22 * unit / (Math.hypot(x2 - x1, y2 - y1) || 1), x = (x1 + x2) / 2, y = (y1 + y2) / 2;
    label("left", x + reach * (y2 - y1), y - reach * (x2 - x1), 11);
    label("right", x - reach * (y2 - y1), y + reach * (x2 - x1), 11);
    label(name, x1, y1 + (y1 < y2 ? -12 : 12) * unit, 14);
  } else if (tool === "zone") {
    append(group, "polygon", {points: points.join(" ")});
    label(name, ...[0, 1].map(axis => points.reduce((sum, point) => sum + point[axis], 0) / points.length), 14);
  } else {
    append(group, "rect", {x: Math.min(x1, x2), y: Math.min(y1, y2), width: Math.abs(x2 - x1), height: Math.abs(y2 - y1)});
  }
}

for (const picture of $$(".counted")) {
  for (const shape of run.options.map(shapeOf)) if (shape?.name) drawShape(picture, shape);
}

// Turns points in the frame into options. pointer.js and keyboard.js give the points, and panel.js shows the result.
const NEAR = 6;  // In pixels of the screen. Nearer points are the same one, so a shorter drag is a click.
const unedited = () => ({options: structuredClone(run.options), unfinished: {}});

// `unfinished` has the points so far of each tool's next shape. They stay when another tool is picked.
let {options, unfinished} = loadEdits() ?? unedited();

// The tool is "" when there is none.
const tool = () => $("[name=tool]:checked").value;
const begun = () => unfinished[tool()] ?? [];
const isEdited = () => JSON.stringify({options, unfinished}) !== JSON.stringify(unedited());

// Every change ends here. The `refusal` says why something that was tried was not done.
function update(refusal = "") {
  saveEdits(isEdited() ? {options, unfinished} : null);
  showPanel(refusal);
  showDrawing();
}

function pickTool(name) {
  stopNaming();
  $(`[name=tool][value="${name}"]`).checked = true;
  update();
}

function isNear([x1, y1], [x2, y2]) {
  return Math.hypot(x2 - x1, y2 - y1) * stage.clientWidth / width < NEAR;
}

function setUnfinished(name, points) {
  if (points.length) unfinished[name] = points;
  else delete unfinished[name];
  update();
}

function addPoint(place) {
  stopNaming();
  setUnfinished(tool(), [...begun(), place]);
}

function addOption(numbers) {
  const frame = ["keep", "add", "drop"].includes(tool()) ? `${run.numbers[position()]}:` : "";
  const option = {option: `--${tool()}`, text: frame + numbers.join(",")};
  nameNewOption(option);
  options.push(option);
  setUnfinished(tool(), []);
}

// Adds the line between two points, or the box that has them as corners.
function addSpan(first, second) {
  if (tool() === "line") {
    return isNear(first, second) ? update("A line needs two different ends.") : addOption([...first, ...second]);
  }
  const [left, top] = [0, 1].map(axis => Math.min(first[axis], second[axis]));
  const [right, bottom] = [0, 1].map(axis => Math.max(first[axis], second[axis]));
  if (left === right || top === bottom) return update("A box needs a width and a height.");
  addOption(tool() === "zone" ? [left, top, right, top, right, bottom, left, bottom] : [left, top, right, bottom]);
}

function closeZone() {
  if (begun().length < 3) update("A zone needs at least three corners.");
  else if (isSimplePolygon(begun())) addOption(begun().flat());
  else update("This zone's edges cross or overlap, so it cannot be closed. Take corners back, and give them in order around it.");
}

function closesZone(place) {
  return tool() === "zone" && begun().length > 0 && (isNear(place, begun()[0]) || isNear(place, begun().at(-1)));
}

// A `place` lies between pixels, so it can be on the frame's far edge. An object is picked by a `pixel`.
function clickAt(place, pixel) {
  if (closesZone(place)) closeZone();
  else if (tool() === "zone") addPoint(place);
  else if (begun().length) addSpan(begun()[0], place);
  else if (tool() === "line" || tool() === "ignore") addPoint(place);
  else addOption(pixel);
}

function removeOption(option) {
  stopNaming();
  options = options.filter(one => one !== option);
  update();
}

const isAmong = (list, {option, text}) => list.some(one => one.option === option && one.text === text);

// Returns the run's own line or zone that has been moved or renamed to give an option.
function originalOf(option) {
  const {name, points} = shapeOf(option);
  const isOriginal = shape => shape.name === name || String(shape.points) === String(points);
  return run.options.find(one => name && one.option === option.option && !isAmong(options, one) && isOriginal(shapeOf(one)));
}

// Takes back the last point of an unfinished shape, or else the last option that the run did not have.
function takeBack() {
  if (begun().length) return setUnfinished(tool(), begun().slice(0, -1));
  const last = options.findLast(one => !isAmong(run.options, one)), original = last && originalOf(last);
  if (original) options.splice(run.options.indexOf(original), 0, {...original});
  removeOption(last);
}

function clearEdits() {
  stopNaming();
  ({options, unfinished} = unedited());
  update();
}

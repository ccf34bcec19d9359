// Turns clicks and drags in the video into options.
const HELP = {
  keep: "Click an object, or drag a box around it. Only what you keep is returned.",
  add: "Click an object that was missed, or drag a box around it. With an id, it becomes a part of that object.",
  drop: "Click an object, or drag a box around it, to make it background in its shot.",
  ignore: "Drag a box, or click two of its corners. It is background in every frame.",
  line: "Drag a line, or click its two ends. Objects cross it with their feet.",
  zone: "Click each corner, and then the first or the last one again. Or drag a rectangle. Escape starts over.",
};
const NEAR = 6;  // In pixels of the screen. A shorter drag is a click.
const stage = $("#stage"), tool = () => $("[name=tool]:checked").value;
let options = run.options, corners = [], pressed = null, pointer = null, dragged = false;

// A click means a pixel. A corner lies between pixels, so it can be on the frame's far edge.
function placeOf(event, round = Math.round, inset = 0) {
  const box = stage.getBoundingClientRect(), along = (share, side) => Math.max(0, Math.min(round(share * side), side - inset));
  return [along((event.clientX - box.left) / box.width, width), along((event.clientY - box.top) / box.height, height)];
}

function isNear([x1, y1], [x2, y2]) {
  return Math.hypot(x2 - x1, y2 - y1) * stage.clientWidth / width < NEAR;
}

function addOption(text) {
  options = [...options, {option: `--${tool()}`, text}];
  corners = [];
}

// A name that is in use moves that line or zone.
function addNamed(points) {
  const isNamed = name => one => one.option === `--${tool()}` && shapeOf(one).name === name;
  let name = $("#name").value.trim();
  for (let number = 1; !name; number++) if (!options.some(isNamed(tool() + number))) name = tool() + number;
  options = options.filter(one => !isNamed(name)(one));
  $("#name").value = "";
  addOption(`${name}=${points}`);
}

function addHint(numbers) {
  const id = $("#object"), prefix = !id.hidden && id.value && id.validity.valid ? `${id.valueAsNumber}=` : "";
  addOption(tool() === "ignore" ? `${numbers}` : `${prefix}${run.numbers[position()]}:${numbers}`);
}

function addSpan(first, second) {
  const [left, top] = [0, 1].map(axis => Math.min(first[axis], second[axis]));
  const [right, bottom] = [0, 1].map(axis => Math.max(first[axis], second[axis]));
  if (tool() === "line") return isNear(first, second) || addNamed([first, second]);
  if (left === right || top === bottom) return;
  if (tool() === "zone") addNamed([left, top, right, top, right, bottom, left, bottom]);
  else addHint([left, top, right, bottom]);
}

function addClick(event) {
  const place = placeOf(event);
  if (tool() === "zone") {
    const again = corners.length > 0 && (isNear(place, corners[0]) || isNear(place, corners.at(-1)));
    if (again && corners.length >= 3) addNamed(corners);
    else if (!again && event.detail < 2) corners.push(place);
  } else if (event.detail > 1) {
    return;  // The second half of a double click.
  } else if (tool() !== "line" && tool() !== "ignore") {
    addHint(placeOf(event, Math.floor, 1));
  } else if (corners.length) {
    addSpan(corners[0], place);
  } else {
    corners.push(place);
  }
}

function showShapes() {
  const picture = $("#drawing"), frame = run.numbers[position()], begun = corners.length ? corners : pressed ? [pressed] : [];
  picture.replaceChildren();
  for (const shape of options.map(shapeOf)) if (shape && (shape.frame ?? frame) === frame) drawShape(picture, shape);
  if (!begun.length) return;
  const isBox = tool() === "zone" && !corners.length;
  drawShape(picture, {tool: isBox ? "zone box" : tool(), points: [...begun, pointer ?? begun[0]], name: $("#name").value});
}

function showOptions() {
  $("#help").textContent = HELP[tool()];
  $("#name").hidden = tool() !== "line" && tool() !== "zone";
  $("#object").hidden = tool() !== "keep" && tool() !== "add";
  $("#edits").replaceChildren();
  for (const option of options.filter(one => TOOLS.includes(one.option.slice(2)))) {
    const item = append($("#edits"), "li", {}), words = wordsOf(option).map(quoted).join(" ");
    append(item, "code", {}, words);
    append(item, "button", {"aria-label": `Remove ${words}`}, "×").onclick = () => {
      options = options.filter(one => one !== option);
      showOptions();
    };
  }
  $("#command").value = commandOf(options);
  $("#copy").textContent = "Copy the command";
  showShapes();
}

function startOver() {
  corners = [];
  pressed = null;
  showOptions();
}

stage.onpointerdown = event => {
  if (event.button) return;
  video.pause();
  stage.setPointerCapture(event.pointerId);
  pressed = pointer = placeOf(event);
  dragged = false;
};
stage.onpointermove = event => {
  pointer = placeOf(event);
  if (pressed || corners.length) showShapes();
};
stage.onpointerup = event => {
  dragged = pressed !== null && !corners.length && !isNear(pressed, placeOf(event));
  if (dragged) addSpan(pressed, placeOf(event));
  pressed = null;
  showOptions();
};
stage.onclick = event => {
  video.pause();
  if (!dragged) addClick(event);
  dragged = false;
  showOptions();
};
stage.onpointercancel = $("#tools").onchange = event => event.target.matches("#name, #object") || startOver();
document.onkeydown = event => {
  if (event.key === "Enter" && corners.length >= 3) addNamed(corners);
  if (event.key === "Escape" || (event.key === "Enter" && !corners.length)) startOver();
};
$("#copy").onclick = () => {
  $("#command").select();
  // Unlike navigator.clipboard, this also works on a page that is served without TLS.
  if (document.execCommand("copy")) $("#copy").textContent = "Copied";
};
video.addEventListener("timeupdate", showShapes);
window.onresize = showShapes;
$("#where").textContent = (onDisk ? "" : "Run it in this page's folder. ") + (replaces ? "It replaces these results." : "");
showOptions();

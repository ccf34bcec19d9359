// Does by keys what the pointer does on the picture. A crosshair takes the pointer's place.
const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};
const STRIDE = Math.ceil(Math.max(width, height) / 50);  // How far an arrow key moves the crosshair, in the frame's pixels.

function moveCrosshair(direction, pixels) {
  cursor.crosshair = [width, height].map((side, axis) => Math.max(0, Math.min(cursor.crosshair[axis] + pixels * direction[axis], side)));
}

function clickAtCrosshair(startsBox) {
  const [x, y] = cursor.crosshair;
  video.pause();
  if (startsBox && !begun().length) addPoint([x, y]);
  else clickAt([x, y], [Math.min(x, width - 1), Math.min(y, height - 1)]);
}

// Returns what a key does on the picture, if anything. Only the keys that move something repeat while they are held.
function actionOf({key, shiftKey, repeat}) {
  const once = action => repeat ? () => {} : action, letter = key.toLowerCase();
  const picked = TOOLS.find(name => name[0] === letter);
  if (picked) return once(() => pickTool(picked === tool() ? "" : picked));
  if (key in ARROWS && tool()) return () => moveCrosshair(ARROWS[key], shiftKey ? 1 : STRIDE);
  if (key === "," || key === "ArrowLeft") return () => stepBy(-1);
  if (key === "." || key === "ArrowRight") return () => stepBy(1);
  if (key === "Enter" && tool()) return once(() => clickAtCrosshair(shiftKey));
  if (key === "Enter" || key === " ") return once(togglePlaying);
  if (key === "Backspace" || key === "Delete") return once(takeBack);
  if (letter === "n" && labelField()) return () => labelField().focus();
  return null;
}

// A letter or a digit that follows a line or a zone drawn by pointer begins its name.
const beginsName = ({key}) => naming && takesName() && !cursor.byKeyboard && /^[\p{L}\p{N}]$/u.test(key);

stage.onkeydown = event => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (beginsName(event)) return labelField().focus();
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  cursor.byKeyboard = true;
  action();
  showDrawing();
};
stage.onfocus = () => {
  cursor.byKeyboard = !cursor.pressed && stage.matches(":focus-visible");
  showDrawing();
};
stage.onblur = () => {
  cursor.byKeyboard = false;
  showDrawing();
};

// Enter on a tool, a name or an id goes on to the picture.
$("#tools").onkeydown = event => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  stopNaming();
  update();
  stage.focus();
  cursor.byKeyboard = true;
  showDrawing();
};

// Escape discards the tool's unfinished shape, or else puts the tool down.
document.onkeydown = event => {
  if (event.key !== "Escape" || event.isComposing || event.repeat || !tool()) return;
  if (event.target.closest("#tools, #edits, #unfinished")) stage.focus();  // What has the focus may be about to go.
  cursor.pressed = null;
  if (begun().length) setUnfinished(tool(), []);
  else pickTool("");
};

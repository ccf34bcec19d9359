// Shows the options, the unfinished shapes and the keyboard's crosshair over the video.
const cursor = {
  hover: null,  // Where the pointer is, while it is over the picture.
  pressed: null,  // Where it went down, while it is held.
  crosshair: [Math.round(width / 2), Math.round(height / 2)],
  byKeyboard: false,  // Whether the crosshair is in use, and not the pointer.
};

function showDrawing() {
  const picture = $("#drawing"), frame = run.numbers[position()], next = cursor.byKeyboard ? cursor.crosshair : cursor.hover;
  picture.replaceChildren();
  for (const shape of options.map(shapeOf)) if (shape && (shape.frame ?? frame) === frame) drawShape(picture, shape);
  for (const [name, points] of Object.entries(unfinished)) {
    drawUnfinished(picture, {tool: name, points, next: name === tool() ? next : null});
  }
  if (!tool()) return;
  if (cursor.pressed && !begun().length) drawUnfinished(picture, {tool: tool(), points: [cursor.pressed], next, isDragged: true});
  if (cursor.byKeyboard) drawCrosshair(picture, cursor.crosshair);
}

video.addEventListener("timeupdate", showDrawing);
new ResizeObserver(showDrawing).observe(stage);

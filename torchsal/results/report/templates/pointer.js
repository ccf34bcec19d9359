// Hands clicks and drags on the picture to the editor. Without a tool, a click plays or pauses.
let wasDrag = false;  // A drag ends with a click event too, which must do nothing.

function placeOf(event, round = Math.round, inset = 0) {
  const box = stage.getBoundingClientRect(), along = (share, side) => Math.max(0, Math.min(round(share * side), side - inset));
  return [along((event.clientX - box.left) / box.width, width), along((event.clientY - box.top) / box.height, height)];
}

function releasePointer() {
  cursor.pressed = cursor.hover = null;
  showDrawing();
}

stage.onpointerdown = event => {
  wasDrag = false;
  if (event.button || !tool()) return;
  video.pause();
  stage.setPointerCapture(event.pointerId);
  cursor.pressed = cursor.hover = placeOf(event);
  cursor.byKeyboard = false;
};
stage.onpointermove = event => {
  cursor.hover = placeOf(event);
  if (cursor.pressed || begun().length) showDrawing();
};
stage.onpointerup = event => {
  const start = cursor.pressed, end = placeOf(event);
  if (!start || !tool()) return releasePointer();
  // The crosshair goes on from here, so Enter after a click on a zone's corner closes the zone.
  Object.assign(cursor, {pressed: null, crosshair: end, byKeyboard: false});
  wasDrag = !begun().length && !isNear(start, end);
  if (wasDrag) addSpan(start, end);
  else showDrawing();
};
stage.onpointercancel = stage.onpointerleave = releasePointer;
stage.onclick = event => {
  if (wasDrag) return;
  if (!tool()) return togglePlaying();
  // The second half of a double click only closes a zone.
  const place = placeOf(event), closes = closesZone(place) && begun().length >= 3;
  if (event.detail < 2 || closes) clickAt(place, placeOf(event, Math.floor, 1));
};

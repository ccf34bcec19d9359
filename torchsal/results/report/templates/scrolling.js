// Says when a box holds more than is in view, since many browsers hide their scroll bars.
const hasMoreBelow = box => box.scrollHeight - box.clientHeight - box.scrollTop > 1;

// Returns the first and the last row that show between the list's heading and its "Scroll for more", counted from 1.
function rowsInView(box, rows) {
  const sliver = 12, sign = box.matches(".more") ? parseFloat(getComputedStyle(box, "::after").height) : 0;
  const top = box.querySelector("th, .ruler").getBoundingClientRect().bottom + sliver;
  const bottom = box.getBoundingClientRect().bottom - sign - sliver, places = rows.map(row => row.getBoundingClientRect());
  return [places.findIndex(place => place.bottom > top) + 1, places.findLastIndex(place => place.top < bottom) + 1];
}

function describeView(box) {
  const sentences = [];
  if (box.scrollHeight - box.clientHeight > 1) {
    const rows = $$("tbody tr, .row", box), [first, last] = rowsInView(box, rows);
    sentences.push(`In view: ${first === last ? `row ${first}` : `rows ${first} to ${last}`} of ${rows.length}.`);
  }
  if (box.scrollWidth - box.clientWidth > 1) sentences.push("Scroll sideways for more columns.");
  return sentences.join(" ");
}

function watchView(box, show) {
  const observer = new ResizeObserver(() => requestAnimationFrame(show));
  for (const element of [box, ...box.children]) observer.observe(element);
  box.addEventListener("scroll", show);
  show();
}

for (const box of $$(".long, #workbench")) watchView(box, () => box.classList.toggle("more", hasMoreBelow(box)));
for (const box of $$(".long, .wide")) {
  const note = append(box.parentNode, "p", {class: "in-view"});
  // A wide table can be taller than the screen, so its note goes where the reader starts.
  if (box.matches(".wide")) box.before(note);
  else box.after(note);
  watchView(box, () => setText(note, describeView(box)));
}

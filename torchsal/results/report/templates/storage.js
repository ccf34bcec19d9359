// Keeps the edits of this report in the browser. The tab's history holds them through a reload even where local
// storage is refused, and local storage holds them after the tab is closed.
const STORAGE_KEY = `torchsal:${location.pathname}`;

// The 32-bit FNV-1a hash.
function hashOf(text) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash;
}

// Tells this report from another run's at the same path. Only a file on disk is sure to have a steady date.
const fingerprint = hashOf(JSON.stringify([
  run, $$(".maps image").map(image => image.getAttribute("href")), onDisk && Date.parse(document.lastModified),
]));

function unlessRefused(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

function loadEdits() {
  const stored = [history.state, unlessRefused(() => JSON.parse(localStorage.getItem(STORAGE_KEY)))];
  return stored.find(one => one?.fingerprint === fingerprint)?.edits;
}

// With null, it forgets them.
function saveEdits(edits) {
  const stored = edits && {fingerprint, edits};
  unlessRefused(() => history.replaceState(stored, ""));
  unlessRefused(() => stored ? localStorage.setItem(STORAGE_KEY, JSON.stringify(stored)) : localStorage.removeItem(STORAGE_KEY));
}

// Joins options into a command for a POSIX shell. An option has a `text`, and may have a `path` from the page's folder.
const onDisk = location.protocol === "file:", replaces = run.folder === ".";

function quoted(word) {
  return /^[\w@%+:,.\/-][\w@%+=:,.\/-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

function located(path) {
  if (!onDisk) return `./${path}`;
  const address = new URL(path.toWellFormed().split("/").map(encodeURIComponent).join("/"), location.href);
  const whole = new URLSearchParams(`path=${address.pathname.replace(/[+&]/g, encodeURIComponent)}`).get("path");
  return whole.replace(/^\/(?=[A-Za-z]:)/, "").replace(/(?<=.)\/$/, "");  // Without the slash before a Windows drive.
}

function wordsOf({option, text, path}) {
  const value = text === null ? [] : [text + (path ? located(path) : "")];
  return [...(option ? [option] : []), ...value];
}

function commandOf(options) {
  // A line or a zone brings its counts along, and `counts` without one is an error.
  const hasShapes = options.some(one => one.option === "--line" || one.option === "--zone");
  const saved = list => list.split(",").filter(kind => hasShapes || kind.trim().toLowerCase() !== "counts").join(",");
  const checked = options.map(one => one.option === "--save" ? {...one, text: saved(one.text)} : one);
  const output = [{option: "-o", text: "", path: run.folder}, ...(replaces ? [{option: "--overwrite", text: null}] : [])];
  return ["torchsal", "run", ...[run.clip, ...output, ...checked].flatMap(wordsOf).map(quoted)].join(" ");
}

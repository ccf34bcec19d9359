// The controls under the video: the tool's help, the list of edits, what is unfinished, and the command.
const HELP = {
  "": "Click the picture to play or pause. Pick a tool to add to the command.",
  keep: "Click an object, or drag a box around it. Only what you keep is returned.",
  add: "Click an object that was missed, or drag a box around it. With an id, it becomes a part of that object.",
  drop: "Click an object, or drag a box around it, to make it background in its shot.",
  ignore: "Drag a box, or click two of its corners. It is background in every frame.",
  line: "Drag a line, or click its two ends. Objects cross it with their feet.",
  zone: "Click each corner, and then the first or the last one again. Or drag a rectangle.",
};

const nounOf = name => name === "line" || name === "zone" ? name : `${name} box`;

function showTool() {
  setText($("#help"), HELP[tool()]);
  stage.classList.toggle("has-tool", Boolean(tool()));
  for (const hint of $$("#keys [data-tools]")) hint.hidden = !hint.dataset.tools.split(" ").includes(tool() || "none");
  for (const field of [$("#name"), $("#object")]) field.parentNode.hidden = field !== labelField();
  if (!labelField()) return;
  const subject = `${naming || begun().length ? "this" : "the next"} ${takesName() ? tool() : "object"}`;
  labelField().previousElementSibling.textContent = `${takesName() ? "Name" : "Id"} of ${subject}`;
  labelField().placeholder = takesName() ? naming?.fallback ?? unusedName() : "if any";
}

// The button that was pressed goes away with its option, so the focus moves on to the next such button.
function removeListed(option, index) {
  removeOption(option);
  const buttons = $$("#edits .remove");
  (buttons[index] ?? buttons.at(-1) ?? $("[name=tool]:checked")).focus();
}

function showEdits() {
  $("#edits").replaceChildren();
  options.filter(one => TOOLS.includes(one.option.slice(2))).forEach((option, index) => {
    const item = append($("#edits"), "li", {}), words = wordsOf(option).map(quoted).join(" "), name = shapeOf(option)?.name;
    append(item, "code", {}, words);
    if (name) append(item, "button", {class: "rename", "aria-label": `Rename ${name}`}, "Rename").onclick = () => startRenaming(option);
    append(item, "button", {class: "remove", "aria-label": `Remove ${words}`}, "×").onclick = () => removeListed(option, index);
  });
  $("#clear").hidden = !isEdited();
}

function showUnfinished() {
  $("#unfinished").replaceChildren();
  for (const name of Object.keys(unfinished)) {
    const warning = append($("#unfinished"), "p", {class: "notice"}, `The ${nounOf(name)} is unfinished, so it is not in the command. `);
    const offer = (text, action) => append(warning, "button", {}, text).onclick = () => {
      pickTool(name);
      action();
      stage.focus();
    };
    if (name === "zone") {
      offer("Close it", closeZone);
      offer("Take a corner back", takeBack);
    }
    offer("Discard it", () => setUnfinished(name, []));
  }
}

// The field grows with the command, so that none of it is out of sight.
function fitCommand() {
  const field = $("#command"), scrolled = $("#workbench").scrollTop;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight + field.offsetHeight - field.clientHeight}px`;
  $("#workbench").scrollTop = scrolled;
}

function showPanel(refusal) {
  showTool();
  setText($("#refusal"), refusal);
  showEdits();
  showUnfinished();
  $("#command").value = commandOf(options);
  $("#copied").value = "";
  fitCommand();
}

$("#tools").onchange = event => {
  if (event.target.name === "tool") pickTool(event.target.value);
};
$("#clear").onclick = () => {
  clearEdits();
  $("[name=tool]:checked").focus();
};
$("#copy").onclick = () => {
  $("#command").select();
  // Unlike navigator.clipboard, this also works on a page that is served without TLS.
  if (document.execCommand("copy")) $("#copy").focus();
  else $("#copied").value = "The browser refused. Copy the selected text yourself.";
};
$("#command").oncopy = () => {
  const missing = Object.keys(unfinished).map(nounOf).join(" and ");
  $("#copied").value = missing ? `Copied without the unfinished ${missing}.` : "Copied.";
};
window.addEventListener("resize", fitCommand);
$("#where").textContent = (onDisk ? "" : "Run it in this page's folder. ") + (replaces ? "It replaces these results." : "");

// Gives a line or a zone its name, and a kept or added object its id. Either is the label before an option's "=".
// A label that is typed first goes to the next option. If that had none, a label that is typed afterwards goes to it.
const LABEL_FIELDS = {line: $("#name"), zone: $("#name"), keep: $("#object"), add: $("#object")};

// The `option` that the field now names, and the `fallback` label that it has while the field gives none.
let naming = null;

const labelField = () => LABEL_FIELDS[tool()];
const takesName = () => labelField() === $("#name");
const findNamed = name => options.find(one => one.option === `--${tool()}` && shapeOf(one).name === name);

function typedLabel() {
  const field = labelField();
  if (!field?.value || !field.validity.valid) return "";
  return takesName() ? field.value.trim() : String(field.valueAsNumber);
}

function unusedName() {
  let number = 1;
  while (findNamed(tool() + number)) number++;
  return tool() + number;
}

function setLabel(option, label) {
  option.text = (label ? `${label}=` : "") + option.text.slice(option.text.lastIndexOf("=") + 1);
}

function stopNaming() {
  if (naming) LABEL_FIELDS[naming.option.option.slice(2)].value = "";
  naming = null;
}

function nameNewOption(option) {
  stopNaming();
  if (!labelField()) return;
  const typed = typedLabel(), label = typed || (takesName() ? unusedName() : "");
  if (takesName()) {
    const moved = findNamed(label);  // A name that is in use moves that line or zone.
    options = options.filter(one => one !== moved);
    $("#name").value = "";  // An id stays, as one object can take several hints.
  }
  setLabel(option, label);
  if (!typed) naming = {option, fallback: label};
}

function startRenaming(option) {
  const {tool: kind, name} = shapeOf(option);
  pickTool(kind);
  naming = {option, fallback: name};
  $("#name").value = name;
  update();
  $("#name").focus();
  $("#name").select();
}

function applyTypedLabel() {
  const typed = typedLabel(), owner = naming && takesName() && findNamed(typed), isTaken = owner && owner !== naming.option;
  if (naming) setLabel(naming.option, typed && !isTaken ? typed : naming.fallback);
  if (isTaken) update(`Another ${tool()} is named ${typed}, so this one is still ${naming.fallback}.`);
  else update(labelField().validity.valid ? "" : "An id is a whole number from 1.");
}

$("#name").oninput = $("#object").oninput = applyTypedLabel;

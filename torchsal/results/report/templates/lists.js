// Makes each long list one stop for Tab. The arrow keys, Home and End move among its buttons.
function moveByArrows(list) {
  const buttons = $$("button", list), inRow = buttons.length / $$("tbody tr, .row", list).length;
  let current = buttons[0];
  for (const button of buttons.slice(1)) button.tabIndex = -1;
  list.addEventListener("focusin", ({target}) => {
    if (!buttons.includes(target)) return;
    current.tabIndex = -1;
    current = target;
    current.tabIndex = 0;
  });
  list.addEventListener("keydown", event => {
    const index = buttons.indexOf(current), sideways = inRow > 1 ? {ArrowLeft: index - 1, ArrowRight: index + 1} : {};
    const next = {ArrowUp: index - inRow, ArrowDown: index + inRow, Home: 0, End: buttons.length - 1, ...sideways}[event.key];
    if (next === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    buttons[next]?.focus();
  });
}

$$(".long").forEach(moveByArrows);

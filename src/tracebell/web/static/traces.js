// The traces pages: filters in the reader's zone, and a waterfall that folds and answers to arrow keys.
"use strict";

function enhanceFilters(form) {
  const moments = [...form.querySelectorAll("[type=datetime-local]")];
  for (const note of form.querySelectorAll("[data-utc]")) note.remove();
  for (const input of moments.filter((each) => each.value)) {
    const moment = new Date(`${input.defaultValue}Z`);
    input.valueAsNumber = moment - moment.getTimezoneOffset() * 60000;
  }
  form.addEventListener("formdata", ({ formData }) => {
    for (const { name, value } of moments) if (value) formData.set(name, new Date(value).toISOString());
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
}

function enhanceWaterfall(view) {
  const tree = view.querySelector("[role=tree]");
  const rows = [...tree.querySelectorAll("[role=treeitem]")];
  const foldAll = view.querySelector("[data-fold-all]");
  const later = rows.at(-1).matches(".wf-gap") ? rows.at(-1) : null;
  const nextWindow = later?.href;
  const level = (row) => Number(row.ariaLevel);
  const panel = () => document.getElementById("span-panel");
  let selected = tree.querySelector("[aria-selected=true]");
  let pending;

  function fold(parents, isFolded) {
    for (const row of parents) row.ariaExpanded = String(!isFolded);
    let folded = null;
    for (const row of rows.filter((each) => each.dataset.span)) {
      if (folded && level(row) <= level(folded)) folded = null;
      row.hidden = Boolean(folded);
      if (!folded && row.ariaExpanded === "false") folded = row;
    }
    // The way onward skips whatever a fold at the window's end holds.
    const onward = folded?.dataset.resumesAt;
    if (later) later.href = onward ? `?span=${onward}` : nextWindow;
    foldAll.textContent = tree.querySelector("[aria-expanded=false]") ? "Expand all" : "Collapse all";
    keepOneTabStop();
  }

  function keepOneTabStop() {
    const stop = selected.hidden ? rows.find((row) => !row.hidden) : selected;
    tree.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    stop.tabIndex = 0;
  }

  function ancestors(row) {
    const line = [row];
    for (const each of rows.slice(0, rows.indexOf(row)).reverse()) {
      if (each.dataset.span && level(each) < level(line.at(-1))) line.push(each);
    }
    return line.slice(1);
  }

  async function showPanel(row) {
    history.replaceState(null, "", row.href);
    const fresh = await fetchPage(`${view.dataset.trace}/spans/${row.dataset.span}`);
    if (row !== selected) return;
    if (!fresh) return location.assign(row.href); // the whole page says what is wrong
    panel().replaceWith(fresh.getElementById("span-panel"));
    announceContent();
  }

  // The delay spares the server a request for each row that a held key passes.
  function select(row, delay = 0) {
    row.focus();
    if (!row.dataset.span || row === selected) return;
    selected.ariaSelected = "false";
    selected = row;
    selected.ariaSelected = "true";
    keepOneTabStop();
    panel().ariaBusy = "true";
    clearTimeout(pending);
    pending = setTimeout(showPanel, delay, row);
  }

  tree.addEventListener("click", (event) => {
    const row = event.target.closest("[data-span]");
    if (!row || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (row.ariaExpanded && event.target.closest(".wf-fold")) return fold([row], row.ariaExpanded === "true");
    select(row);
    if (panel().offsetLeft === view.offsetLeft) panel().scrollIntoView();
  });

  tree.addEventListener("keydown", (event) => {
    const row = event.target.closest("[role=treeitem]");
    if (!row || event.altKey || event.ctrlKey || event.metaKey) return;
    const visible = rows.filter((each) => !each.hidden);
    const place = visible.indexOf(row);
    const move = (target) => target && select(target, 120);
    const action = {
      ArrowDown: () => move(visible[place + 1]),
      ArrowUp: () => move(visible[place - 1]),
      Home: () => move(visible[0]),
      End: () => move(visible.at(-1)),
      ArrowLeft: () => (row.ariaExpanded === "true" ? fold([row], true) : move(ancestors(row)[0])),
      ArrowRight: () => (row.ariaExpanded === "false" ? fold([row], false) : row.ariaExpanded && move(visible[place + 1])),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });

  view.querySelector(".span-jump")?.addEventListener("submit", (event) => {
    const row = rows.find((each) => each.dataset.span === event.target.elements.span.value);
    if (!row || tree.querySelector(".wf-gap")) return;
    event.preventDefault();
    fold(ancestors(row), false);
    select(row);
  });

  // A lone root stays open, or there would be nothing left to see.
  const parents = rows.filter((row) => row.ariaExpanded);
  const branches = rows.filter((row) => level(row) === 1).length > 1 ? parents : parents.slice(1);
  foldAll.hidden = !branches.length;
  foldAll.addEventListener("click", () => (tree.querySelector("[aria-expanded=false]") ? fold(parents, false) : fold(branches, true)));

  for (const row of rows) row.tabIndex = -1;
  keepOneTabStop();
  tree.scrollTop = selected.offsetTop - tree.clientHeight / 2;
}

document.querySelectorAll("#trace-filters").forEach(enhanceFilters);
document.querySelectorAll(".trace-view").forEach(enhanceWaterfall);

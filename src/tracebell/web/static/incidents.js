// Select all, and a count of what the bulk buttons would change.
"use strict";

{
  const boxesOf = (form) => [...form.querySelectorAll('[name="incident"]:enabled')];

  const showSelection = () => {
    const all = document.querySelector("[data-select-all]");
    if (!all) return;
    const boxes = boxesOf(all.form);
    const count = boxes.filter((box) => box.checked).length;
    all.hidden = false;
    all.checked = count > 0 && count === boxes.length;
    all.indeterminate = count > 0 && count < boxes.length;
    all.form.querySelector("fieldset").disabled = count === 0;
    all.form.querySelector("[data-selected]").textContent = count ? `${count} selected` : "";
  };

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-select-all]")) for (const box of boxesOf(target.form)) box.checked = target.checked;
    showSelection();
  });
  document.addEventListener("content", showSelection);
  addEventListener("pageshow", showSelection); // going back restores the ticks
}

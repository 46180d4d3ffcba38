// Staff page controls: applying a suggestion, single-key shortcuts, copying and printing.
import "./workbench-selection.js";
import "./workbench-unsaved.js";

async function copyToClipboard(button) {
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  // `navigator.clipboard` is undefined over plain HTTP; the fallback is to leave the text selected.
  await navigator.clipboard?.writeText(source.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Now press Ctrl+C";
}

function fillField(field, value) {
  Object.assign(field, { value }).focus();
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.fill) fillField(document.getElementById(target.dataset.fill), target.value);
  if (target.dataset.copy) copyToClipboard(target);
  if (target.matches("[data-print]")) print();
});

// htmx would restore focus to the text input on the next page, which would consume the next shortcut key as text.
document.addEventListener("submit", ({ target }) => target.closest("[data-keys]") && document.activeElement.blur(), true);

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (!document.querySelector("[data-keys]") || document.querySelector("dialog[open]")) return;
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = [...document.querySelectorAll("[data-keys] [data-key]")].find((element) => element.dataset.key === event.key.toLowerCase());
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});

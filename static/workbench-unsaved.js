// Store an item form's unsaved values in `sessionStorage` until they are saved, so that navigation loses no input.
const getItemForm = () => document.querySelector("form[data-unsaved]");
const getStorageKey = (form) => `unsaved:${form.dataset.unsaved}`;
const getControls = (form) => [...form.elements].filter((control) => control.matches("input[name], textarea") && control.name !== "csrfmiddlewaretoken");
const getValueProperty = (control) => (control.type === "checkbox" ? "checked" : "value");
const isChanged = (control) => (control.type === "checkbox" ? control.checked !== control.defaultChecked : control.value !== control.defaultValue);

// The hidden `seen` field (the base values) is stored too, so that a concurrent edit is still detected.
function saveDraft(form) {
  sessionStorage.setItem(getStorageKey(form), JSON.stringify(getControls(form).map((control) => [control.name, control[getValueProperty(control)]])));
}

function restoreDraft(form) {
  const savedValues = new Map(JSON.parse(sessionStorage.getItem(getStorageKey(form))));
  for (const control of getControls(form)) if (savedValues.has(control.name)) control[getValueProperty(control)] = savedValues.get(control.name);
  const changedControls = getControls(form).filter(isChanged);
  for (const control of changedControls) control.closest("details")?.setAttribute("open", "");
  form.querySelector("[data-restored]").hidden = !changedControls.length;
}

let initializedForm;
function initItemForm() {
  const form = getItemForm();
  if (!form || form === initializedForm) return;
  initializedForm = form;
  if (form.matches("[data-bound]")) saveDraft(form);
  else restoreDraft(form);
  // htmx focuses the page's first `autofocus` element, which may be hidden.
  form.querySelector("[autofocus]")?.focus();
}

initItemForm();
document.addEventListener("htmx:afterSettle", initItemForm);
document.addEventListener("input", ({ target }) => target.form?.matches("[data-unsaved]") && saveDraft(target.form));

document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
  if (elt.matches("form[data-unsaved]") && xhr.status === 200) sessionStorage.removeItem(getStorageKey(elt));
});

document.addEventListener("click", ({ target }) => target.matches("[data-discard]") && sessionStorage.removeItem(getStorageKey(getItemForm())), true);

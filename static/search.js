// Relevance judgments on a results page. CSS counters count them.
const JUDGMENT_PARAMETERS = ["right", "wrong", "undone"];

// Store the judgments in the URL, so that they are still checked after opening an item and navigating back.
function saveJudgmentsToUrl(form) {
  const url = new URL(location);
  const clearedIds = new Set(url.searchParams.getAll("undone"));
  for (const name of JUDGMENT_PARAMETERS) url.searchParams.delete(name);
  for (const input of form.querySelectorAll(".verdict input")) {
    if (input.checked) url.searchParams.append(input.name, input.value);
    else if (input.defaultChecked) clearedIds.add(input.value);
  }
  for (const itemId of clearedIds) url.searchParams.append("undone", itemId);
  history.replaceState(history.state, "", url);
}

document.addEventListener("change", ({ target }) => {
  if (!target.matches(".verdict input")) return;
  for (const otherInput of target.closest(".verdict").querySelectorAll("input")) {
    if (otherInput !== target) otherInput.checked = false;
  }
  saveJudgmentsToUrl(target.form);
});

// The control that moves the box is outside the judgments form, so append the URL's judgments to its request.
document.addEventListener("htmx:configRequest", ({ target, detail }) => {
  if (target.matches("[data-takes-marks]") && location.search) detail.path += `&${location.search.slice(1)}`;
});

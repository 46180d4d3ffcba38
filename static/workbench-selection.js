// Item selection in a list. The selection persists across the pages of one list, until it is submitted or cleared.
const getCheckboxes = () => [...document.querySelectorAll("input.select")];
const getSelectionForm = () => document.getElementById("selection");
let lastToggledCheckbox;

function getListUrl() {
  const url = new URL(getSelectionForm().elements.back.value, location);
  url.searchParams.delete("page");
  url.searchParams.sort();
  return url.pathname + url.search;
}

function loadSelectedIds() {
  const { list: listUrl, ids: selectedIds } = JSON.parse(sessionStorage.getItem("selection")) ?? {};
  return listUrl === getListUrl() ? selectedIds : [];
}

function updateSelection() {
  const pageIds = new Set(getCheckboxes().map((checkbox) => checkbox.value));
  const selectedOnPage = getCheckboxes().filter((checkbox) => checkbox.checked).map((checkbox) => checkbox.value);
  const selectedOnOtherPages = loadSelectedIds().filter((id) => !pageIds.has(id));
  const selectedCount = selectedOnPage.length + selectedOnOtherPages.length;
  sessionStorage.setItem("selection", JSON.stringify({ list: getListUrl(), ids: [...selectedOnOtherPages, ...selectedOnPage] }));
  Object.assign(getSelectionForm().querySelector("[data-elsewhere]"), { value: selectedOnOtherPages.join(), checked: selectedOnOtherPages.length > 0 });
  const otherPagesLabel = selectedOnOtherPages.length ? `, ${selectedOnOtherPages.length} on other pages` : "";
  getSelectionForm().querySelector("[data-selected-count]").textContent = selectedCount ? `${selectedCount} selected${otherPagesLabel}` : "Select this page";
  Object.assign(getSelectionForm().querySelector("[data-select-page]"), { checked: selectedOnPage.length > 0, indeterminate: selectedOnPage.length > 0 && selectedOnPage.length < pageIds.size });
}

function restoreSelection() {
  if (!getSelectionForm()) return;
  const selectedIds = new Set(loadSelectedIds());
  for (const checkbox of getCheckboxes()) checkbox.checked = selectedIds.has(checkbox.value);
  updateSelection();
}

function handleCheckboxClick(checkbox, isRange) {
  const [startIndex, endIndex] = [getCheckboxes().indexOf(lastToggledCheckbox), getCheckboxes().indexOf(checkbox)].sort((a, b) => a - b);
  if (isRange && startIndex >= 0) for (const checkboxInRange of getCheckboxes().slice(startIndex, endIndex)) checkboxInRange.checked = checkbox.checked;
  lastToggledCheckbox = checkbox;
  updateSelection();
}

restoreSelection();
document.addEventListener("htmx:afterSettle", restoreSelection);

document.addEventListener("click", ({ target, shiftKey }) => {
  if (target.matches("input.select")) handleCheckboxClick(target, shiftKey);
  if (target.matches("[data-select-page]")) {
    for (const checkbox of getCheckboxes()) checkbox.checked = target.checked;
    updateSelection();
  }
  if (target.matches("[data-select-none]")) {
    sessionStorage.removeItem("selection");
    getSelectionForm().reset();
    restoreSelection();
  }
});

document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
  if (elt.id === "selection" && xhr.status === 200) sessionStorage.removeItem("selection");
});

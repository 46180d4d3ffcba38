// Upload an import's files in parts, with their relative paths, so that a selection of any size can be uploaded.
import { registerDropHandler } from "./dropping.js";
import { showError } from "./notice.js";

const MAX_PART_FILES = 100;
const TARGET_PART_BYTES = 50e6;
const MAX_LISTED_NAMES = 200;
const COLLECTION_FILE_PATTERN = /\.(zip|csv|tsv|txt|xlsx?|ods|jsonl?|xml)$/i;

// Maps each form to its array of { path, file, isSent }.
const selectedFilesByForm = new WeakMap();

// Return the first segment of `path`: the selected file or directory, which is the unit of removal.
const getTopLevelName = ({ path }) => path.split("/")[0];

function addFiles(form, newEntries) {
  const files = selectedFilesByForm.get(form) ?? [];
  const existingKeys = new Set(files.map(getFileKey));
  selectedFilesByForm.set(form, files.concat(newEntries.filter((entry) => !existingKeys.has(getFileKey(entry)))));
  renderSelectedFiles(form);
}

function removeFiles(form, name) {
  const files = selectedFilesByForm.get(form);
  // Files that were already sent would remain in the server's upload, so send the remaining files under a new upload id.
  if (files.some((entry) => entry.isSent && getTopLevelName(entry) === name)) resetUploadId(form);
  selectedFilesByForm.set(form, files.filter((entry) => getTopLevelName(entry) !== name));
  renderSelectedFiles(form);
  form.querySelector("[name=files]").focus();
}

function resetUploadId(form) {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  form.elements.upload.value = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  for (const entry of selectedFilesByForm.get(form) ?? []) entry.isSent = false;
}

function renderSelectedFiles(form) {
  const files = selectedFilesByForm.get(form);
  const names = [...new Set(files.map(getTopLevelName))];
  const countLabel = `${files.length.toLocaleString("en")} ${files.length === 1 ? "file" : "files"} chosen`;
  form.querySelector("#chosen-files").textContent = files.length ? countLabel : "";
  form.querySelector("#chosen-list").replaceChildren(...names.slice(0, MAX_LISTED_NAMES).map((name) => createListItem(form, name)));
  suggestCollectionName(form.elements.collection, files, names);
}

function createListItem(form, name) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "plain", textContent: "Remove" });
  button.setAttribute("aria-label", `Remove ${name}`);
  button.addEventListener("click", () => removeFiles(form, name));
  const listItem = document.createElement("li");
  listItem.append(`${name} `, button);
  return listItem;
}

// Set `input` to the name of a directory, or of a single ZIP or metadata file, unless the user has entered a name.
function suggestCollectionName(input, files, names) {
  if (input.value && input.value !== input.dataset.suggested) return;
  const isSuggestionValid = input.value && names.some((name) => name.replace(/\.\w+$/, "") === input.value);
  const name = (files.length === 1 && COLLECTION_FILE_PATTERN.test(names[0])) || files[0]?.path.includes("/") ? names[0].replace(/\.\w+$/, "") : "";
  if (!isSuggestionValid) input.value = input.dataset.suggested = name;
}

const getFileKey = ({ path, file }) => `${path} ${file.size} ${file.lastModified}`;

async function listFilesRecursively(entry) {
  if (entry.isFile) {
    return [{ path: entry.fullPath.slice(1), file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  }
  // `readEntries` returns at most 100 entries per call.
  const reader = entry.createReader();
  const batches = [];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    batches.push(await Promise.all(batch.map(listFilesRecursively)));
  }
  return batches.flat(2);
}

async function sendPart(form, populatePart) {
  const part = new FormData();
  for (const name of ["csrfmiddlewaretoken", "upload"]) part.set(name, form.elements[name].value);
  populatePart(part);
  const response = await fetch(form.dataset.partsUrl, { method: "POST", body: part, headers: { Accept: "application/json" } });
  if (!response.ok) {
    const errorBody = await response.json().catch(() => ({}));
    throw new Error(errorBody.detail ?? `the server answered ${response.status}`);
  }
}

async function sendParts(form) {
  // Send removals first, because a removed file may have been selected again.
  const removalCheckboxes = [...form.querySelectorAll("[name=remove]:checked")];
  if (removalCheckboxes.length) await sendPart(form, (part) => removalCheckboxes.forEach((checkbox) => part.append("remove", checkbox.value)));
  removalCheckboxes.forEach((checkbox) => checkbox.closest("label").remove());

  const pendingEntries = (selectedFilesByForm.get(form) ?? []).filter((entry) => !entry.isSent);
  const progressBar = form.querySelector("#upload-progress");
  Object.assign(progressBar, { hidden: !pendingEntries.length, max: pendingEntries.length || 1, value: 0 });
  while (pendingEntries.length) {
    const entries = [];
    for (let partBytes = 0; pendingEntries.length && entries.length < MAX_PART_FILES && partBytes < TARGET_PART_BYTES; ) {
      partBytes += pendingEntries[0].file.size;
      entries.push(pendingEntries.shift());
    }
    await sendPart(form, (part) => {
      for (const { path, file } of entries) {
        part.append("paths", path);
        part.append("files", file);
      }
    });
    for (const entry of entries) entry.isSent = true;
    progressBar.value += entries.length;
  }
  const [metadataFile] = form.elements.catalogue?.files ?? [];
  if (metadataFile) await sendPart(form, (part) => part.append("catalogue", metadataFile));
}

registerDropHandler("import-form", async (form, transfer) => {
  const droppedEntries = [...transfer.items].filter((item) => item.kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry ? listFilesRecursively(entry) : { path: item.getAsFile().name, file: item.getAsFile() };
  });
  try {
    addFiles(form, (await Promise.all(droppedEntries)).flat());
  } catch {
    showError("Some of the dropped files cannot be read, so none were taken.");
  }
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches("#remove-catalogue")) return;
  target.form.elements.catalogue.value = "";
  target.hidden = true;
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("#catalogue")) document.getElementById("remove-catalogue").hidden = !target.value;
  if (!target.matches("#import-form [name=files]")) return;
  addFiles(target.form, [...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
  target.value = "";
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.id !== "import-form") return;
  event.preventDefault();
  const button = form.querySelector("button.primary");
  button.disabled = true;
  try {
    await sendParts(form);
    // The metadata file is already uploaded, and a disabled input is omitted from the submission.
    if (form.elements.catalogue) form.elements.catalogue.disabled = true;
    form.submit();
  } catch (error) {
    showError(`The upload stopped (${error.message}). Press the button again to go on from there.`);
    button.disabled = false;
  }
});

// After back navigation, the upload id belongs to the import that the form started, so generate a new one.
window.addEventListener("pageshow", ({ persisted }) => {
  const form = document.getElementById("import-form");
  if (!form || !(persisted || performance.getEntriesByType("navigation")[0]?.type === "back_forward")) return;
  resetUploadId(form);
  form.querySelector(".uploaded")?.remove();
  form.querySelector("#upload-progress").hidden = true;
  for (const control of form.querySelectorAll(":disabled")) control.disabled = false;
});

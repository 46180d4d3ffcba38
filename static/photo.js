// Submit a search as soon as a photo is selected, dropped, pasted or captured. Large photos are downscaled before upload.
import { registerDropHandler } from "./dropping.js";
import { showError } from "./notice.js";

// The maximum pixel count that the server stores.
const MAX_PIXELS = 1e6;

async function downscaleImage(file) {
  // The server may decode a format that this browser cannot, such as HEIC or TIFF.
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (!bitmap || bitmap.width * bitmap.height <= MAX_PIXELS) return file;
  const scale = Math.sqrt(MAX_PIXELS / (bitmap.width * bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((dimension) => Math.ceil(dimension * scale));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "#fff", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.9));
  return blob ? new File([blob], file.name, { type: blob.type }) : file;
}

function clearFileInputs(form) {
  for (const input of form.querySelectorAll("[type=file]")) input.value = "";
}

async function submitSearch(form, fileList) {
  const files = [...fileList];
  clearFileInputs(form);
  const uploadTransfer = new DataTransfer();
  form.classList.add("preparing");
  for (const file of files) uploadTransfer.items.add(await downscaleImage(file));
  form.classList.remove("preparing");
  if (!files.length) return;

  if ([...uploadTransfer.files].reduce((totalBytes, file) => totalBytes + file.size, 0) > form.dataset.maxMegabytes * 1e6) {
    showError(form.dataset.tooLarge);
    return;
  }
  form.querySelector("[type=file]").files = uploadTransfer.files;
  form.requestSubmit();
}

registerDropHandler("photo-form", (form, transfer) => submitSearch(form, transfer.files));

document.addEventListener("paste", ({ clipboardData }) => {
  const form = document.getElementById("photo-form");
  if (form && clipboardData.files.length) submitSearch(form, clipboardData.files);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("#photo-form [type=file]")) submitSearch(target.form, target.files);
});

// Discard an unusable photo (status 400 or 413). After any other error response, the Search button resubmits it.
document.addEventListener("htmx:responseError", ({ target, detail }) => {
  if (target.id === "photo-form" && [400, 413].includes(detail.xhr.status)) clearFileInputs(target);
});

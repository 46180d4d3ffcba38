// Call `handleDrop(form, dataTransfer)` when files are dropped anywhere on a page that contains the form `formId`.
export function registerDropHandler(formId, handleDrop) {
  for (const eventType of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(eventType, (event) => {
      const form = document.getElementById(formId);
      if (!form || !event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", eventType === "dragover");
      if (eventType === "drop") handleDrop(form, event.dataTransfer);
    });
  }
}

// Zoomable panes, the zoom dialog, and an item's "Copy" buttons. Leaflet is loaded lazily.
class ZoomPane extends HTMLElement {
  // A pane in a closed dialog has zero width, so its viewer is created on the first resize to a nonzero width.
  #resizeObserver = new ResizeObserver(async () => {
    if (!this.clientWidth) return;
    this.viewer ??= import("./viewer.js").then(({ openViewer }) => openViewer(this));
    (await this.viewer).resize();
  });

  connectedCallback() {
    this.#resizeObserver.observe(this);
  }

  async disconnectedCallback() {
    this.#resizeObserver.disconnect();
    (await this.viewer)?.close();
  }
}
customElements.define("zoom-pane", ZoomPane);

document.addEventListener("click", async (event) => {
  const dialog = document.getElementById("zoom");
  if (event.target.closest("[data-zoom]") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    dialog.showModal();
  }
  if (event.target.closest("[data-close-zoom]")) dialog.close();

  const copyButton = event.target.closest("[data-copy-next]");
  if (copyButton) {
    // If the clipboard is unavailable, as over plain HTTP, the text stays selected.
    getSelection().selectAllChildren(copyButton.nextElementSibling);
    const clipboardWrite = navigator.clipboard?.writeText(copyButton.nextElementSibling.textContent);
    clipboardWrite?.then(() => (copyButton.firstChild.textContent = copyButton.dataset.done), () => {});
  }
});

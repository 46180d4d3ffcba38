// A collection's map: poll until its layout is computed, then render it with its legend.
import { createPointsLayer } from "./collection-map-layer.js";
import { enableSelection } from "./collection-map-selection.js";
import { loadLeaflet } from "./viewer.js";

const RETRY_MILLISECONDS = { drawing: 1500, failed: 10000 };
const MAX_CELL_SIZE = 200;
const OPACITY = { notSelected: 0.4, notSelectable: 0.1 };
const SELECTED_COLOUR = "#a3372c";

const formatNumber = (number) => number.toLocaleString(document.documentElement.lang);

// Return `callback(sessionStorage)`, or null if it throws: a browser may deny storage access in a cross-site iframe.
function withStorage(callback) {
  try {
    return callback(sessionStorage);
  } catch {
    return null;
  }
}

class CollectionMap extends HTMLElement {
  selectedItemIds = new Set();

  async connectedCallback() {
    const mapData = await fetch(this.dataset.points).then((response) => (response.ok ? response.json() : Promise.reject())).catch(() => ({ state: "failed" }));
    const L = await loadLeaflet();
    if (!this.isConnected) return;
    for (const statusMessage of this.querySelectorAll("[data-state]")) statusMessage.hidden = statusMessage.dataset.state !== mapData.state;
    if (mapData.points?.length) this.renderMap(L, mapData);
    if (mapData.state in RETRY_MILLISECONDS) this.retryTimer = setTimeout(() => this.connectedCallback(), RETRY_MILLISECONDS[mapData.state]);
  }

  disconnectedCallback() {
    clearTimeout(this.retryTimer);
    this.map?.off("moveend").remove();
  }

  renderMap(L, mapData) {
    this.querySelector(".map-layout").hidden = false;
    this.querySelector("[data-sampled]").hidden = mapData.points.length >= mapData.total;
    this.querySelector("[data-shown]").textContent = formatNumber(mapData.points.length);
    this.querySelector("[data-total]").textContent = formatNumber(mapData.total);

    // At zoom 0 the entire map fits its container, and one map unit is one pixel.
    const mapContainer = this.querySelector(".map-view");
    const [columnCount, rowCount] = mapData.size;
    const cellSize = Math.min(mapContainer.clientWidth / (columnCount + 1), mapContainer.clientHeight / (rowCount + 1));
    const bounds = L.latLngBounds([0, 0], [-rowCount * cellSize, columnCount * cellSize]);
    this.points = mapData.points.map(([sprite, item, image, column, row, colour], index) => {
      const centre = L.latLng(-(row + 0.5) * cellSize, (column + 0.5) * cellSize);
      const containsPosition = ({ lat, lng }) => Math.max(Math.abs(lat - centre.lat), Math.abs(lng - centre.lng)) <= cellSize / 2;
      return { index, sprite, item, image, column, row, colour, centre, containsPosition };
    });
    Object.assign(this, { cellSize, version: mapData.version });
    const maxZoom = Math.max(Math.ceil(Math.log2(MAX_CELL_SIZE / cellSize)), 1);
    this.map = L.map(mapContainer, { crs: L.CRS.Simple, minZoom: 0, maxZoom, keyboardPanDelta: 30, boxZoom: false, doubleClickZoom: false, zoomControl: false, attributionControl: false });
    L.control.zoom({ zoomInTitle: this.dataset.zoomIn, zoomOutTitle: this.dataset.zoomOut }).addTo(this.map);
    this.layer = createPointsLayer(L, { ...mapData, points: this.points }, this.dataset, cellSize, (point) => this.getPointStyle(point));

    const savedState = JSON.parse(withStorage((storage) => storage.getItem(this.dataset.points)) ?? "{}");
    const isSameMap = savedState.version === mapData.version;
    this.map.setView(isSameMap ? savedState.centre.map((cellOffset) => cellOffset * cellSize) : bounds.getCenter(), isSameMap ? savedState.zoom : 0);
    this.initColouringMenu(mapData.colour_schemes, savedState.colouring);
    if (this.querySelector("form")) {
      // Restore the selection after back navigation, but not after an edit: the next cluster would be added to it.
      const savedItemIds = new Set("afterChange" in this.dataset ? [] : savedState.selected);
      for (const { item } of this.points) if (savedItemIds.has(item)) this.selectedItemIds.add(item);
      enableSelection(L, this.map, this, this.selectedItemIds, () => this.getSelectablePoints(), () => this.handleSelectionChange());
    }
    this.map.addLayer(this.layer).on("moveend", () => this.saveState());
    this.map.on("click", ({ latlng, originalEvent }) => {
      if (!originalEvent.shiftKey && !mapContainer.dataset.mode?.endsWith("select")) this.openPreview(this.points.find((point) => point.containsPosition(latlng)));
    });
    mapContainer.addEventListener("keydown", ({ key, target }) => key === "Enter" && target === mapContainer && this.openNearestPreview());
  }

  isSelectable(point) {
    return this.activeLegendIndex === undefined || this.colouring.legend_indices[point.index] === this.activeLegendIndex;
  }

  getSelectablePoints() {
    return this.points.filter((point) => this.isSelectable(point));
  }

  getPointStyle(point) {
    if (this.selectedItemIds.has(point.item)) return { borderColour: SELECTED_COLOUR, opacity: 1 };
    const borderColour = this.colouring?.legend[this.colouring.legend_indices[point.index]][1];
    if (!this.isSelectable(point)) return { borderColour, opacity: OPACITY.notSelectable };
    return { borderColour, opacity: this.selectedItemIds.size ? OPACITY.notSelected : 1 };
  }

  initColouringMenu(colourings, savedName) {
    const menu = this.querySelector("[data-colouring]");
    menu.append(...colourings.map(({ name, title }) => new Option(title, name, false, name === savedName)));
    const applyColouring = () => {
      this.colouring = colourings.find(({ name }) => name === menu.value);
      this.activeLegendIndex = undefined;
      this.querySelector(".map-key").replaceChildren(...(this.colouring?.legend ?? []).flatMap((entry, legendIndex) => this.createLegendEntry(entry, legendIndex)));
      this.layer.scheduleRepaint();
    };
    menu.addEventListener("change", () => {
      applyColouring();
      this.saveState();
    });
    applyColouring();
  }

  // Activating a legend entry fades the other points and excludes them from subsequent selections.
  createLegendEntry([label, colour], legendIndex) {
    const pointCount = this.colouring.legend_indices.filter((pointLegendIndex) => pointLegendIndex === legendIndex).length;
    if (!pointCount) return [];
    const button = Object.assign(document.createElement("button"), { type: "button", ariaPressed: "false" });
    button.append(`${label} `, Object.assign(document.createElement("small"), { textContent: formatNumber(pointCount) }));
    button.style.setProperty("--swatch", colour);
    button.addEventListener("click", () => {
      this.activeLegendIndex = this.activeLegendIndex === legendIndex ? undefined : legendIndex;
      for (const legendButton of this.querySelectorAll(".map-key button")) legendButton.ariaPressed = String(legendButton === button && this.activeLegendIndex === legendIndex);
      this.layer.scheduleRepaint();
    });
    const listItem = document.createElement("li");
    listItem.append(button);
    return [listItem];
  }

  async openPreview(point) {
    const response = point && (await fetch(`${this.dataset.preview}?item=${point.item}`));
    if (!response?.ok) return;
    const content = Object.assign(document.createElement("div"), { innerHTML: await response.text() });
    this.map.openPopup(content, point.centre, { minWidth: 192, maxWidth: 192 });
    return content;
  }

  async openNearestPreview() {
    const centre = this.map.getCenter();
    const getDistanceToCentre = (point) => this.map.distance(point.centre, centre);
    const content = await this.openPreview(this.getSelectablePoints().reduce((nearestPoint, point) => (getDistanceToCentre(point) < getDistanceToCentre(nearestPoint) ? point : nearestPoint)));
    content?.querySelector("a")?.focus({ preventScroll: true });
    content?.addEventListener("keydown", ({ key }) => key === "Escape" && this.map.closePopup().getContainer().focus());
  }

  handleSelectionChange() {
    this.layer.scheduleRepaint();
    this.saveState();
  }

  // Persist the state, so that an edit, its undo and back navigation all restore the same view.
  saveState() {
    const { lat, lng } = this.map.getCenter();
    const viewState = { version: this.version, centre: [lat / this.cellSize, lng / this.cellSize], zoom: this.map.getZoom() };
    const serializedState = JSON.stringify({ ...viewState, colouring: this.colouring?.name, selected: [...this.selectedItemIds] });
    withStorage((storage) => storage.setItem(this.dataset.points, serializedState));
  }
}

customElements.define("collection-map", CollectionMap);

// A deep-zoom viewer built on Leaflet. One map unit is one image pixel, and the image's top-left corner is the origin.
const TILE_SIZE = 512;
const RETRY_MILLISECONDS = 4000;
const MAX_ATTEMPTS = 15;
const LOADING_STATUS_DELAY_MILLISECONDS = 1000;

const viewers = new Set();
let leafletPromise;

function waitForLoad(element) {
  return new Promise((resolve, reject) => Object.assign(element, { onload: () => resolve(element), onerror: reject }));
}

const loadImage = (src) => waitForLoad(Object.assign(new Image(), { src }));

export function loadLeaflet() {
  function loadResource(tag, properties) {
    return waitForLoad(document.head.appendChild(Object.assign(document.createElement(tag), properties)));
  }
  leafletPromise ??= Promise.all([
    loadResource("link", { rel: "stylesheet", href: new URL("leaflet/leaflet.css", import.meta.url) }),
    loadResource("script", { src: new URL("leaflet/leaflet.js", import.meta.url) }),
  ]).then(() => window.L);
  return leafletPromise;
}

export async function openViewer(pane) {
  const [L, preview] = await Promise.all([loadLeaflet(), loadImage(pane.dataset.preview)]);
  return new Viewer(L, pane, preview);
}

class Viewer {
  // Rotating about the origin keeps the tiles aligned to their grid.
  #rotation = new DOMMatrix();
  #layers = [];
  #isFitted = true;

  constructor(L, pane, preview) {
    Object.assign(this, { L, pane, preview });
    this.width = Number(pane.dataset.width ?? preview.naturalWidth);
    this.height = Number(pane.dataset.height ?? preview.naturalHeight);
    const mapContainer = pane.querySelector(".zoom-view");
    this.map = L.map(mapContainer, {
      crs: L.CRS.Simple,
      zoomSnap: 0,
      wheelPxPerZoomLevel: 50,
      maxBoundsViscosity: 1,
      attributionControl: false,
      zoomControl: false,
      trackResize: false,
      fadeAnimation: false,
    });
    this.fit();
    this.#createLayers();
    viewers.add(this);

    const actions = {
      in: () => this.map.zoomIn(),
      out: () => this.map.zoomOut(),
      turn: () => this.rotateClockwise(),
      fit: () => this.#getLinkedViewers().forEach((viewer) => viewer.fit()),
    };
    for (const button of pane.querySelectorAll("button")) button.onclick = actions[button.name];
    for (const type of ["pointerdown", "wheel", "keydown"]) {
      pane.addEventListener(type, () => this.#becomeLeader(), { capture: true, passive: true });
    }
    this.map.on("move zoom", () => this.#moveFollowers());
    // Leaflet enables its keyboard handler only after a `focus` event on its container.
    if (document.activeElement === mapContainer) {
      mapContainer.blur();
      mapContainer.focus();
    }
  }

  #toMapCoordinates(x, y) {
    const rotatedPoint = this.#rotation.transformPoint({ x, y });
    return this.L.latLng(-rotatedPoint.y, rotatedPoint.x);
  }

  get #bounds() {
    return this.L.latLngBounds(this.#toMapCoordinates(0, 0), this.#toMapCoordinates(this.width, this.height));
  }

  fit() {
    const { map } = this;
    const bounds = this.#bounds;
    const viewportSize = map.getSize();
    const scale = Math.min(viewportSize.x / (bounds.getEast() - bounds.getWest()), viewportSize.y / (bounds.getNorth() - bounds.getSouth()));
    const zoom = Math.log2(scale * 0.97);
    Object.assign(map.options, { minZoom: zoom - 1, maxZoom: Math.max(1, zoom + 3) });
    map.setMaxBounds(null).setView(bounds.getCenter(), zoom, { animate: false });
    // Comparison panes may need to be aligned by a corner, so limit panning only for the single image in a dialog.
    if (this.pane.closest("dialog")) map.setMaxBounds(bounds.pad(0.25));
    this.#isFitted = true;
    Viewer.#leader = null;
  }

  rotateClockwise() {
    const { lat, lng } = this.map.getCenter();
    const zoom = this.map.getZoom();
    const wasFullyVisible = this.map.getBounds().contains(this.#bounds);
    Viewer.#leader = null;
    this.#rotation = new DOMMatrix([0, 1, -1, 0, 0, 0]).multiply(this.#rotation);
    this.#layers.splice(0).forEach((layer) => layer.remove());
    this.fit();
    if (!wasFullyVisible) this.map.setView([-lng, lat], zoom, { animate: false });
    this.#isFitted = wasFullyVisible;
    this.#createLayers();
  }

  resize() {
    if (!this.pane.clientWidth) return;
    Viewer.#leader = null;
    this.map.invalidateSize();
    // The printed page has a different width and there is no time to redraw, so the print styles scale this view.
    const { x, y } = this.map.getSize();
    this.pane.style.cssText = `--view-width: ${x}px; --view-height: ${y}px; --view-ratio: ${x / y}`;
    if (this.#isFitted) this.fit();
  }

  close() {
    viewers.delete(this);
    // Leaflet ends a zoom animation from a timer that `remove` does not cancel, and has no public API to stop it.
    this.map._animatingZoom = false;
    this.map.remove();
  }

  #createLayers() {
    const { L } = this;
    // On a high-DPI display, a tile is displayed at half its size.
    const zoomOffset = devicePixelRatio > 1.3 ? 1 : 0;
    const options = { tileSize: TILE_SIZE >> zoomOffset, bounds: this.#bounds, minZoom: -20, maxNativeZoom: -zoomOffset };
    const [previewLayer, tileLayer] = [L.gridLayer(options), L.gridLayer(options)];
    // The preview is displayed immediately, and higher-resolution tiles cover it as they load.
    previewLayer.createTile = (coordinates) => {
      const context = this.#createTileContext(coordinates, 2 ** -(coordinates.z + zoomOffset));
      context.drawImage(this.preview, 0, 0, this.width, this.height);
      return context.canvas;
    };
    tileLayer.createTile = (coordinates, onTileReady) => {
      const scaleFactor = 2 ** -(coordinates.z + zoomOffset);
      const context = this.#createTileContext(coordinates, scaleFactor);
      this.#drawTile(context, coordinates, scaleFactor).then(() => onTileReady(null, context.canvas));
      return context.canvas;
    };
    const statusElement = this.pane.querySelector(".zoom-status");
    let statusTimer;
    tileLayer.on("loading load remove", ({ type }) => {
      clearTimeout(statusTimer);
      statusElement.hidden = true;
      if (type === "loading") statusTimer = setTimeout(() => (statusElement.hidden = false), LOADING_STATUS_DELAY_MILLISECONDS);
    });
    const outlines = JSON.parse(this.pane.dataset.outlines ?? "[]").flatMap((outline) => {
      const corners = outline.map(([x, y]) => this.#toMapCoordinates(x * this.width, y * this.height));
      // A dark stroke under a light stroke is visible on any background.
      return [["#000", 5], ["#ffe14d", 2]].map(([color, weight]) =>
        L.polygon(corners, { color, weight, fill: false, interactive: false }),
      );
    });
    this.#layers = [previewLayer, tileLayer, ...outlines].map((layer) => layer.addTo(this.map));
  }

  // Return a tile's 2D context, transformed to image coordinates. `scaleFactor` is image pixels per canvas pixel.
  #createTileContext({ x, y }, scaleFactor) {
    const context = Object.assign(document.createElement("canvas"), { width: TILE_SIZE, height: TILE_SIZE }).getContext("2d");
    context.imageSmoothingQuality = "high";
    context.setTransform(new DOMMatrix().translate(-x * TILE_SIZE, -y * TILE_SIZE).scale(1 / scaleFactor).multiply(this.#rotation));
    return context;
  }

  async #drawTile(context, { x, y }, scaleFactor) {
    const regionSize = TILE_SIZE * scaleFactor;
    const regionCentre = this.#rotation.inverse().transformPoint({ x: (x + 0.5) * regionSize, y: (y + 0.5) * regionSize });
    const [left, top] = [regionCentre.x - regionSize / 2, regionCentre.y - regionSize / 2].map(Math.round);
    const [width, height] = [Math.min(regionSize, this.width - left), Math.min(regionSize, this.height - top)];
    if (this.preview.naturalWidth * scaleFactor >= this.width) return;
    const size = [width, height].map((dimension) => Math.ceil(dimension / scaleFactor));
    // The `of` query parameter (the image width) invalidates cached tiles when the resolution limit changes.
    const url = `${this.pane.dataset.service}/${[left, top, width, height]}/${size}/0/default.jpg?of=${this.width}`;
    // Retry, because the server rejects some requests while it prepares a large scan.
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const tile = await loadImage(url).catch(() => null);
      if (tile) return context.drawImage(tile, left, top, width, height);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
      if (!context.canvas.isConnected) return;
    }
  }

  // Linked panes preserve their relative offsets, so two details can be aligned first and linked afterwards.
  static #leader;
  #startView;

  #getLinkedViewers() {
    return document.getElementById("link-panes")?.checked ? [...viewers] : [this];
  }

  #becomeLeader() {
    const linkedViewers = this.#getLinkedViewers();
    for (const viewer of linkedViewers) {
      viewer.#startView = { centre: viewer.map.getCenter(), zoom: viewer.map.getZoom() };
      viewer.#isFitted = false;
    }
    Viewer.#leader = linkedViewers.length > 1 ? this : null;
  }

  #moveFollowers() {
    if (Viewer.#leader !== this) return;
    const centre = this.map.getCenter();
    for (const follower of this.#getLinkedViewers().filter((viewer) => viewer !== this && viewer.#startView)) {
      const scale = 2 ** (this.#startView.zoom - follower.#startView.zoom);
      const [lat, lng] = ["lat", "lng"].map((axis) => follower.#startView.centre[axis] + (centre[axis] - this.#startView.centre[axis]) * scale);
      const zoom = follower.#startView.zoom + this.map.getZoom() - this.#startView.zoom;
      // Leaflet redraws every tile on any zoom change, however small.
      if (Math.abs(zoom - follower.map.getZoom()) < 1e-6) follower.map.panTo([lat, lng], { animate: false });
      else follower.map.setView([lat, lng], zoom, { animate: false });
    }
  }
}

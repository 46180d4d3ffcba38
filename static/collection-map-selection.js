// Point selection for curators, with a lasso or with a keyboard-controlled ring.
const RING_RESIZE_FACTOR = 1.25;

// Ray casting: a point is inside `polygon` if a ray from it crosses an odd number of edges.
function isInsidePolygon({ lat, lng }, polygon) {
  let isInside = false;
  let previousVertex = polygon.at(-1);
  for (const vertex of polygon) {
    if (previousVertex.lat > lat !== vertex.lat > lat && lng < previousVertex.lng + ((lat - previousVertex.lat) * (vertex.lng - previousVertex.lng)) / (vertex.lat - previousVertex.lat)) isInside = !isInside;
    previousVertex = vertex;
  }
  return isInside;
}

// `selectedItemIds` is a Set that is updated in place. `getSelectablePoints()` returns the currently selectable points.
export function enableSelection(L, map, root, selectedItemIds, getSelectablePoints, onChange) {
  const mapContainer = map.getContainer();
  const form = root.querySelector("form");
  let ringRadius = 60;
  let lasso;

  function renderSelection() {
    const exceedsLimit = selectedItemIds.size > Number(form.dataset.most);
    form.querySelector("[name=item]").value = [...selectedItemIds].join();
    form.querySelector("[data-selected]").textContent = selectedItemIds.size.toLocaleString("en");
    form.querySelector("[data-too-many]").hidden = !exceedsLimit;
    for (const button of form.querySelectorAll("[name=action]")) button.disabled = exceedsLimit || !selectedItemIds.size;
    onChange();
  }

  function setSelected(matchesPoint, isSelected) {
    for (const point of getSelectablePoints().filter(matchesPoint)) selectedItemIds[isSelected ? "add" : "delete"](point.item);
    renderSelection();
  }

  function resizeRing(factor) {
    ringRadius = Math.min(Math.max(ringRadius * factor, 8), mapContainer.clientHeight / 2);
    root.style.setProperty("--diameter", `${2 * ringRadius}px`);
  }

  function applyMode() {
    mapContainer.dataset.mode = root.querySelector("[name=mode]:checked").value;
    map.dragging[mapContainer.dataset.mode === "move" ? "enable" : "disable"]();
  }

  function endLasso() {
    lasso?.remove();
    lasso = null;
  }

  mapContainer.addEventListener("pointerdown", (event) => {
    // A second pointer starts a pinch, which cancels the lasso.
    endLasso();
    const isDrawing = mapContainer.dataset.mode !== "move" || event.shiftKey;
    if (!isDrawing || !event.isPrimary || event.button || event.target.closest(".leaflet-control, .leaflet-popup")) return;
    mapContainer.setPointerCapture(event.pointerId);
    lasso = L.polygon([map.mouseEventToLatLng(event)], { color: "#a3372c", weight: 2, interactive: false }).addTo(map);
  });
  // With Shift held, the browser would also select the page's text.
  mapContainer.addEventListener("mousedown", (event) => lasso && event.preventDefault());
  mapContainer.addEventListener("pointermove", (event) => lasso?.addLatLng(map.mouseEventToLatLng(event)));
  mapContainer.addEventListener("pointercancel", endLasso);
  mapContainer.addEventListener("pointerup", () => {
    if (!lasso) return;
    const [polygon] = lasso.getLatLngs();
    const bounds = L.latLngBounds(polygon);
    const isClick = map.project(bounds.getNorthEast()).distanceTo(map.project(bounds.getSouthWest())) < 5;
    const matchesPoint = isClick ? (point) => point.containsPosition(polygon[0]) : ({ centre }) => bounds.contains(centre) && isInsidePolygon(centre, polygon);
    endLasso();
    setSelected(matchesPoint, mapContainer.dataset.mode !== "deselect");
  });

  mapContainer.addEventListener("keydown", (event) => {
    const [centre, mapRadius] = [map.getCenter(), ringRadius / 2 ** map.getZoom()];
    const isInRing = (point) => point.containsPosition(centre) || map.distance(point.centre, centre) <= mapRadius;
    const action = {
      " ": () => setSelected(isInRing, true),
      Delete: () => setSelected(isInRing, false),
      Backspace: () => setSelected(isInRing, false),
      "[": () => resizeRing(1 / RING_RESIZE_FACTOR),
      "]": () => resizeRing(RING_RESIZE_FACTOR),
    }[event.key];
    if (!action || event.target !== mapContainer) return;
    event.preventDefault();
    action();
  });

  root.querySelector(".map-modes").addEventListener("change", applyMode);
  form.querySelector("[data-clear]").addEventListener("click", () => {
    selectedItemIds.clear();
    renderSelection();
  });
  applyMode();
  resizeRing(1);
  renderSelection();
}

// Select a box on an image by dragging. The form's four number inputs store its edges, so it is also keyboard accessible.
const EDGES = ["left", "top", "right", "bottom"];
const MIN_SIZE_PERCENT = 3;
const CORNER_HIT_RADIUS_PIXELS = 28;

function initBoxPicker(picker) {
  const form = picker.closest("form");
  const readBox = () => EDGES.map((edge) => Number(form.elements[edge].value));

  function drawBox() {
    const [left, top, right, bottom] = readBox();
    picker.querySelector(".box").style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  }

  function writeBox(box) {
    EDGES.forEach((edge, index) => (form.elements[edge].value = box[index].toFixed(1)));
    drawBox();
  }

  function getPointerPosition({ clientX, clientY }) {
    const pickerRect = picker.getBoundingClientRect();
    const toPercent = (offset, length) => Math.min(100, Math.max(0, (100 * offset) / length));
    return [toPercent(clientX - pickerRect.left, pickerRect.width), toPercent(clientY - pickerRect.top, pickerRect.height)];
  }

  // Return the opposite corner of `box` if [x, y] is near a corner (resize), otherwise [x, y] itself (new box).
  function getAnchorCorner([x, y], box) {
    const pickerRect = picker.getBoundingClientRect();
    const findNearbyEdgeIndex = (edges, coordinate, length) => edges.findIndex((edge) => (Math.abs(edge - coordinate) * length) / 100 < CORNER_HIT_RADIUS_PIXELS);
    const [column, row] = [findNearbyEdgeIndex([box[0], box[2]], x, pickerRect.width), findNearbyEdgeIndex([box[1], box[3]], y, pickerRect.height)];
    return column >= 0 && row >= 0 ? [box[2 - 2 * column], box[3 - 2 * row]] : [x, y];
  }

  const pointerPositions = new Map();
  let previousBox, anchorCorner;
  picker.onpointerdown = (event) => {
    // A second pointer replaces `anchorCorner`, so that a pinch resizes the box.
    if (pointerPositions.size) anchorCorner = null;
    else [previousBox, anchorCorner] = [readBox(), getAnchorCorner(getPointerPosition(event), readBox())];
    pointerPositions.set(event.pointerId, getPointerPosition(event));
    picker.setPointerCapture(event.pointerId);
  };
  picker.onpointermove = (event) => {
    if (!pointerPositions.has(event.pointerId)) return;
    pointerPositions.set(event.pointerId, getPointerPosition(event));
    const points = [...pointerPositions.values(), ...(anchorCorner ? [anchorCorner] : [])];
    const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
    if (points.length > 1) writeBox([Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)]);
  };
  picker.onlostpointercapture = (event) => {
    pointerPositions.delete(event.pointerId);
    const [left, top, right, bottom] = readBox();
    if (Math.min(right - left, bottom - top) < MIN_SIZE_PERCENT) writeBox(previousBox);
  };
  form.oninput = drawBox;
  drawBox();
}

htmx.onLoad(() => {
  const picker = document.getElementById("box-picker");
  if (picker && !picker.onpointerdown) initBoxPicker(picker);
});

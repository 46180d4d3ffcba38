// Paint the map's points on canvas tiles, so that panning only moves tiles that are already painted.
const TILE_SIZE = 256;
// Level of detail by cell width in pixels: solid colours, then sprites, then each image's thumbnail.
const MIN_SPRITE_CELL_SIZE = 7;
const MIN_THUMBNAIL_CELL_SIZE = 80;
const MAX_CACHED_IMAGES = 600;

// `getPointStyle(point)` returns the point's `borderColour`, if any, and its `opacity`.
export function createPointsLayer(L, { size: [columnCount, rowCount], points, sprites, version }, urls, baseCellSize, getPointStyle) {
  const pointsByCell = new Map(points.map((point) => [point.row * columnCount + point.column, point]));
  const imageCache = new Map();
  const coordinatesByTile = new Map();
  const staleTiles = new Set();

  // Paint one tile per animation frame. A tile can contain 1,000 sprites, so painting all tiles at once would block the page.
  function paintNextTile() {
    const [tile] = staleTiles;
    staleTiles.delete(tile);
    if (coordinatesByTile.has(tile)) paintTile(tile);
    if (staleTiles.size) requestAnimationFrame(paintNextTile);
  }

  function scheduleRepaint(tiles = coordinatesByTile.keys()) {
    if (!staleTiles.size) requestAnimationFrame(paintNextTile);
    for (const tile of tiles) staleTiles.add(tile);
  }

  // Return the image at `url`, or null until it is decoded; `tile` is then repainted.
  function getCachedImage(url, tile) {
    if (!imageCache.has(url)) {
      const cacheEntry = { image: Object.assign(new Image(), { src: url }), pendingTiles: new Set() };
      const handleDecoded = () => {
        scheduleRepaint(cacheEntry.pendingTiles);
        cacheEntry.pendingTiles = null;
      };
      cacheEntry.image.decode().then(handleDecoded, () => {});
      imageCache.set(url, cacheEntry);
      if (imageCache.size > MAX_CACHED_IMAGES) imageCache.delete(imageCache.keys().next().value);
    }
    const { image, pendingTiles } = imageCache.get(url);
    pendingTiles?.add(tile);
    return pendingTiles ? null : image;
  }

  // Return the source arguments of `drawImage` for the most detailed image that has loaded, or a falsy value if none has.
  function getImageSource(point, cellSize, tile) {
    const thumbnail = cellSize >= MIN_THUMBNAIL_CELL_SIZE && getCachedImage(urls.thumbnail.replace("/0/", `/${point.image}/`), tile);
    if (thumbnail) return [thumbnail, 0, 0, thumbnail.width, thumbnail.height];
    const { size: spriteSize, per_row: spritesPerRow } = sprites;
    const sheetIndex = Math.floor(point.sprite / spritesPerRow ** 2);
    const sheet = cellSize >= MIN_SPRITE_CELL_SIZE && getCachedImage(`${urls.sprites}?version=${version}&sheet=${sheetIndex}`, tile);
    return sheet && [sheet, (point.sprite % spritesPerRow) * spriteSize, (Math.floor(point.sprite / spritesPerRow) % spritesPerRow) * spriteSize, spriteSize, spriteSize];
  }

  function paintPoint(context, point, cellSize, tile) {
    const { borderColour, opacity } = getPointStyle(point);
    const imageSource = getImageSource(point, cellSize, tile);
    const [left, top, size] = [point.column * cellSize, point.row * cellSize, cellSize * 0.94];
    context.globalAlpha = opacity;
    if (borderColour || !imageSource) {
      context.fillStyle = borderColour ?? point.colour;
      context.fillRect(left, top, size, size);
    }
    // In a small cell the image would cover `borderColour`.
    if (!imageSource || (borderColour && cellSize < 2 * MIN_SPRITE_CELL_SIZE)) return;
    const [width, height] = imageSource.slice(-2);
    const scale = (size - (borderColour ? Math.min(size * 0.3, 14) : 0)) / Math.max(width, height);
    context.drawImage(...imageSource, left + (size - width * scale) / 2, top + (size - height * scale) / 2, width * scale, height * scale);
  }

  function paintTile(tile) {
    const { x, y, z } = coordinatesByTile.get(tile);
    const cellSize = baseCellSize * 2 ** z;
    // `willReadFrequently` disables GPU rendering, which would first copy each sprite sheet to the GPU.
    const context = tile.getContext("2d", { willReadFrequently: true });
    const pixelRatio = tile.width / TILE_SIZE;
    context.setTransform(pixelRatio, 0, 0, pixelRatio, -x * tile.width, -y * tile.width);
    context.clearRect(x * TILE_SIZE, y * TILE_SIZE, TILE_SIZE, TILE_SIZE);
    for (let row = Math.floor((y * TILE_SIZE) / cellSize); row < Math.min(((y + 1) * TILE_SIZE) / cellSize, rowCount); row++) {
      for (let column = Math.floor((x * TILE_SIZE) / cellSize); column < Math.min(((x + 1) * TILE_SIZE) / cellSize, columnCount); column++) {
        const point = pointsByCell.get(row * columnCount + column);
        if (point) paintPoint(context, point, cellSize, tile);
      }
    }
  }

  const layer = L.gridLayer({ tileSize: TILE_SIZE, bounds: [[0, 0], [-rowCount * baseCellSize, columnCount * baseCellSize]], updateWhenZooming: false });
  layer.createTile = (coordinates) => {
    const size = Math.round(TILE_SIZE * Math.min(devicePixelRatio, 2));
    const tile = Object.assign(document.createElement("canvas"), { width: size, height: size });
    coordinatesByTile.set(tile, coordinates);
    scheduleRepaint([tile]);
    return tile;
  };
  layer.on("tileunload", ({ tile }) => coordinatesByTile.delete(tile));
  return Object.assign(layer, { scheduleRepaint });
}

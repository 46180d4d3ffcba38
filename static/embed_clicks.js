// Record clicks on shop links. The link points directly to the shop, so it works even if the beacon fails.
function recordClick(event) {
  const link = event.target.closest("a[data-shop-item]");
  if (!link || event.button > 1) return;
  const beaconUrl = document.querySelector("meta[name=shop-clicks]").content;
  navigator.sendBeacon(beaconUrl, new URLSearchParams({ item: link.dataset.shopItem }));
}

document.addEventListener("click", recordClick);
document.addEventListener("auxclick", recordClick);

// Copy a share link when the adjacent button is clicked.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copied]")) return;
  const linkInput = target.previousElementSibling;
  linkInput.select();
  // `navigator.clipboard` requires a secure context (HTTPS or localhost). Otherwise the link stays selected.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(linkInput.value);
  target.textContent = target.dataset.copied;
});

// After a fast drag, Chromium starts a fling even if nothing scrolls, and consumes the next tap to stop it.
// Cancelling `touchmove` prevents the fling. Pointer events, which draw the box and the lasso, are still dispatched.
const preventDefault = (event) => event.preventDefault();
htmx.onLoad(() => {
  for (const surface of document.querySelectorAll(".box-picker, .map-view")) {
    surface.addEventListener("touchmove", preventDefault, { passive: false });
  }
});

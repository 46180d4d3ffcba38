// Back navigation reloads the page, because the server determines what is still visible, and restores the scroll position.
// The last URL visited for each path, and the path of the previous page.
const lastUrlByPath = new Map();
let previousPath;

document.addEventListener("htmx:beforeHistoryUpdate", () => {
  // Automatic restoration would clamp the scroll position to the height of the outgoing page, which may be shorter.
  history.scrollRestoration = "manual";
  history.replaceState({ ...history.state, scrollY }, "");
  previousPath = location.pathname;
  lastUrlByPath.set(previousPath, location.href);
});
document.addEventListener("htmx:pushedIntoHistory", () => (history.scrollRestoration = "auto"));

addEventListener("popstate", (event) => {
  if (!event.state?.htmx) return;
  // htmx's `popstate` handler would overwrite the stored `scrollY`.
  event.stopImmediatePropagation();
  location.reload();
});

if (history.state?.scrollY !== undefined) {
  const { scrollY: top, ...remainingState } = history.state;
  scrollTo({ top });
  history.replaceState(remainingState, "");
  addEventListener("pagehide", () => (history.scrollRestoration = "auto"));
}

// A `data-back` link restores its target page's last URL, through the history if that is the previous page.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-back]");
  if (!link) return;
  link.href = lastUrlByPath.get(link.pathname) ?? link.href;
  if (link.pathname === previousPath) {
    event.preventDefault();
    history.back();
  }
});

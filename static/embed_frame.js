// Post messages to embed.js in the parent shop page. Only an allowed origin can be the parent.
const postToParent = (message) => parent.postMessage(message, "*");
const postCurrentUrl = () => postToParent({ address: location.href });

postCurrentUrl();
document.addEventListener("htmx:pushedIntoHistory", postCurrentUrl);
document.addEventListener("htmx:replacedInHistory", postCurrentUrl);
addEventListener("popstate", postCurrentUrl);

// Keyboard events in an iframe do not propagate to the parent page.
addEventListener("keydown", (event) => {
  const isHandledInFrame = event.defaultPrevented || document.querySelector("dialog[open], :popover-open");
  if (event.key === "Escape" && !isHandledInFrame) postToParent({ close: true });
});

// Most sites disallow framing, so a cross-origin link opens in the top-level window, replacing the shop's page.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (link && link.origin !== location.origin) link.target ||= "_top";
});

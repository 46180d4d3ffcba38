// Display error responses and network errors in an overlay, leaving the page content unchanged.
const BACKGROUND_REQUEST_SELECTOR = "[data-polling], [data-quiet]";
const getErrorContainer = () => document.getElementById("refusal");

export function showError(message) {
  getErrorContainer().replaceChildren(Object.assign(document.createElement("div"), { className: "notice bad", textContent: message }));
}

document.addEventListener("htmx:sendError", ({ target }) => {
  if (!target.matches(BACKGROUND_REQUEST_SELECTOR)) showError(getErrorContainer().dataset.unreachable);
});

document.addEventListener("htmx:beforeRequest", ({ target }) => {
  if (!target.matches(BACKGROUND_REQUEST_SELECTOR)) getErrorContainer().replaceChildren();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("#refusal + button")) getErrorContainer().replaceChildren();
});

// Signing in on another tab rotates the CSRF token, so send the cookie's current value instead of the form's.
document.addEventListener("htmx:configRequest", ({ detail }) => {
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  if (token && detail.formData.has("csrfmiddlewaretoken")) detail.formData.set("csrfmiddlewaretoken", token);
});

// Do not swap in error responses to background requests, so that progress polling continues during a server restart.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.requestConfig.elt.matches(BACKGROUND_REQUEST_SELECTOR) && detail.xhr.status >= 400) detail.shouldSwap = false;
});

// When a request fails, hide the `data-while="up"` elements of a polling page and show its other `data-while` elements.
for (const eventType of ["htmx:sendError", "htmx:responseError", "htmx:timeout"]) {
  document.addEventListener(eventType, ({ target }) => {
    for (const element of target.querySelectorAll("[data-while]")) element.hidden = element.dataset.while === "up";
  });
}

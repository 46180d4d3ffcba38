// Add a camera button next to the page's search input. It opens Motif Search in a modal dialog.
(() => {
  if (customElements.get("motif-search-button")) return;
  const options = {{ options|safe }};
  const startUrl = new URL(options.path, document.currentScript.src);
  const SEARCH_INPUT_SELECTOR = "input[type=search], form[role=search] input[type=text], input[name=q], input[name=s]";

  // Shadow roots isolate the widget's styles from the shop's. A strict Content Security Policy allows a constructed style sheet.
  const styles = new CSSStyleSheet();
  styles.replaceSync(`
    :host { display: inline-flex; flex: none; align-self: center; vertical-align: middle; }
    :host([floating]) { position: fixed; right: 16px; bottom: 16px; z-index: 1000; border-radius: 50%;
      background: #fff; color: #201d1a; box-shadow: 0 2px 10px #0005; }
    button { display: grid; place-items: center; width: 44px; height: 44px; padding: 0; border: 0;
      border-radius: 50%; background: none; color: inherit; cursor: pointer; }
    button:hover { background: #8883; }
    svg { width: 24px; height: 24px; fill: none; stroke: currentColor; stroke-width: 1.8;
      stroke-linecap: round; stroke-linejoin: round; }
    dialog { width: min(1200px, 100%); max-width: none; height: 100dvh; max-height: none; margin: 0 auto;
      padding: 0; border: 0; background: none; color: #fff; overflow: hidden; }
    dialog[open] { display: flex; flex-direction: column; }
    dialog::backdrop { background: #141210cc; }
    dialog button { flex: none; align-self: end; }
    iframe { flex: 1; width: 100%; border: 0; border-radius: 12px 12px 0 0; background: #fff; }
  `);

  function createIconButton(label, pathData, onClick) {
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    svg.setAttribute("viewBox", "0 0 24 24");
    svg.ariaHidden = "true";
    path.setAttribute("d", pathData);
    svg.append(path);
    const button = Object.assign(document.createElement("button"), { type: "button", title: label, ariaLabel: label });
    button.append(svg);
    button.addEventListener("click", onClick);
    return button;
  }

  function attachShadowContent(host, content) {
    const root = host.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [styles];
    root.append(content);
    return host;
  }

  // Opening the dialog pushes a history entry, so back navigation closes it, and back navigation from a product reopens it.
  const dialog = Object.assign(document.createElement("dialog"), { ariaLabel: options.open });
  let iframe = null;
  let currentUrl = startUrl.href;

  function openSearch(event) {
    event.preventDefault();
    if (!history.state?.motifSearch) history.pushState({ ...history.state, motifSearch: currentUrl }, "");
    syncWithHistory();
  }

  function syncWithHistory() {
    const requestedUrl = history.state?.motifSearch;
    if (requestedUrl && !iframe) {
      iframe = Object.assign(document.createElement("iframe"), { src: requestedUrl, title: options.open });
      dialog.append(iframe);
      dialog.showModal();
    } else if (!requestedUrl) {
      dialog.close();
    }
  }

  dialog.append(createIconButton(options.close, "M5 5l14 14M19 5L5 19", () => dialog.close()));
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  dialog.addEventListener("close", () => {
    iframe.remove();
    iframe = null;
    // Unlike `history.back()`, `navigation.back()` skips the iframe's history entries.
    if (history.state?.motifSearch) (window.navigation ?? history).back();
  });
  addEventListener("popstate", syncWithHistory);
  addEventListener("message", ({ source, origin, data }) => {
    if (!iframe || source !== iframe.contentWindow || origin !== startUrl.origin) return;
    if (data.close) dialog.close();
    if (data.address?.startsWith(startUrl.origin + "/") && history.state?.motifSearch) {
      currentUrl = data.address;
      history.replaceState({ ...history.state, motifSearch: currentUrl }, "");
    }
  });

  const CAMERA_ICON_PATH = "M3 8h4l2-3h6l2 3h4v11H3zM12 9.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7z";
  customElements.define("motif-search-button", class extends HTMLElement {
    constructor() {
      super();
      attachShadowContent(this, createIconButton(options.open, CAMERA_ICON_PATH, openSearch));
    }
  });

  function addButtonBeside(searchInput) {
    const button = document.createElement("motif-search-button");
    const submitButton = searchInput.form?.querySelector("button:not([type=reset], [type=button]), [type=submit]");
    if (submitButton && getComputedStyle(submitButton).position === "absolute") {
      // The theme positions its submit button over the end of the input, so place the camera button beside both.
      searchInput.form.style.display = "flex";
      searchInput.form.append(button);
    } else {
      (submitButton?.parentNode === searchInput.parentNode ? submitButton : searchInput).after(button);
    }
  }

  function addButtons() {
    document.body.append(attachShadowContent(document.createElement("div"), dialog));
    if (!document.querySelector("motif-search-button")) {
      const searchInputs = [...document.querySelectorAll(SEARCH_INPUT_SELECTOR)].filter((searchInput) => searchInput.type !== "hidden");
      searchInputs.forEach(addButtonBeside);
      if (!searchInputs.length) document.body.appendChild(document.createElement("motif-search-button")).setAttribute("floating", "");
    }
    syncWithHistory();
  }

  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", addButtons);
  else addButtons();
})();

// Keeps the page up to date, and holds the theme. Each change to the page ends with the event "rendered".
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

/** Listens on the document, so that it also hears elements that come with a later update. */
function on(type, selector, handle, options) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(event, element);
  }, options);
}

{
  const EVERY_MS = 2000;
  const PATIENCE_MS = 20000;
  let timer;
  let request;
  let isPaused = false;

  /** What the reader or a script has set, and the server knows nothing of. */
  const isLocal = (name) => name === "open" || name === "style" || name.startsWith("data-ui-");

  function patch(node, fresh, selection) {
    if (node.nodeType !== Node.ELEMENT_NODE) {
      if (node.data !== fresh.data && !selection?.intersectsNode(node)) node.data = fresh.data;
    } else if (!node.hasAttribute("data-keep")) {
      for (const name of node.getAttributeNames()) {
        if (!isLocal(name) && !fresh.hasAttribute(name)) node.removeAttribute(name);
      }
      for (const { name, value } of fresh.attributes) {
        if (!isLocal(name) && node.getAttribute(name) !== value) node.setAttribute(name, value);
      }
      patchChildren(node, fresh, selection);
    }
  }

  /** Pairs children by id, and those without one by their order among their kind. */
  function patchChildren(parent, fresh, selection) {
    const keyed = (nodes) => {
      const seen = new Map();
      return new Map([...nodes].map((node) => {
        const kind = `${node.nodeName}#${node.id ?? ""}`;
        seen.set(kind, (seen.get(kind) ?? 0) + 1);
        return [`${seen.get(kind)} ${kind}`, node];
      }));
    };
    const [present, wanted] = [keyed(parent.childNodes), keyed(fresh.childNodes)];
    for (const [key, node] of present) if (!wanted.has(key)) node.remove();
    let next = parent.firstChild;
    for (const [key, child] of wanted) {
      const node = present.get(key);
      if (node) patch(node, child, selection);
      if (node === next) next = next.nextSibling;
      else parent.insertBefore(node ?? child, next);
    }
  }

  function render(page) {
    const [focused, selection] = [document.activeElement, getSelection()];
    patchChildren(document.body, page.body, selection.isCollapsed ? null : selection.getRangeAt(0));
    if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
    document.dispatchEvent(new Event("rendered"));
  }

  function tell(trouble) {
    const notice = byId("offline");
    const text = trouble ? `${trouble} The page shows its last answer, and keeps trying.` : "";
    if (notice.lastChild.textContent !== text) notice.lastChild.textContent = text;
    notice.hidden = !trouble;
    const state = isPaused ? "Paused" : trouble ? "Offline" : "Live";
    byId("live").textContent = byId("live").dataset.state = state;
  }

  /** Returns what went wrong, if anything. */
  async function load(signal) {
    const response = await fetch(location.href, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) });
    if (response.status === 401) return "You are no longer signed in. Reload to sign in again.";
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok && page.getElementById("content")) return render(page);
    return page.getElementById("failure")?.textContent ?? `The answer was not hopline's page (HTTP ${response.status}).`;
  }

  async function refresh() {
    stop();
    const { signal } = (request = new AbortController());
    const trouble = await load(signal).catch(() => "hopline cannot be reached.");
    if (signal.aborted) return;
    tell(trouble);
    refreshIn(EVERY_MS);
  }

  function stop() {
    clearTimeout(timer);
    request?.abort();
  }

  function refreshIn(ms) {
    stop();
    if (byId("live") && !isPaused && !document.hidden) timer = setTimeout(refresh, ms);
  }

  addEventListener("pageshow", (event) => refreshIn(event.persisted ? 0 : EVERY_MS));
  document.addEventListener("DOMContentLoaded", () => document.dispatchEvent(new Event("rendered")));
  document.addEventListener("visibilitychange", () => refreshIn(0));

  on("click", "#live", () => {
    isPaused = !isPaused;
    tell();
    refreshIn(0);
  });

  // These links change the page in place, so that the graph keeps its zoom.
  on("click", "a[data-swap]", (event, link) => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.replaceState(null, "", link.getAttribute("href"));
    refresh();
  });

  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea") || !byId("search")) return;
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  });
}

{
  const root = document.documentElement;
  const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  try {
    root.dataset.theme = localStorage.getItem("theme") ?? "";
  } catch {
    // The browser forbids storage, so the system's preference holds.
  }

  // Choosing what the system prefers goes back to following the system.
  on("click", "#theme", () => {
    const theme = (root.dataset.theme || systemTheme()) === "dark" ? "light" : "dark";
    root.dataset.theme = theme === systemTheme() ? "" : theme;
    localStorage.setItem("theme", root.dataset.theme);
  });
}

on("change", "#choose-all", (_, box) => all("#alarms tbody input").forEach((one) => (one.checked = box.checked)));

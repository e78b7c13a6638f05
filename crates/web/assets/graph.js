// Pans, zooms and highlights the graph.
{
  /** The graph opens no smaller than this, even if it then does not fit. */
  const READABLE = 0.75;
  const FAR = 0.5;
  const ZOOM_MAX = 2.5;
  const DRAG_PIXELS_MIN = 4;
  /** The point at the top left and the scale, once the reader has moved. */
  let chosen;
  let drag;
  let selectedLink;

  const graph = () => byId("graph");
  const extent = () => ({ width: graph().width.baseVal.value, height: graph().height.baseVal.value });
  const fittingScale = () => Math.min(1.1, graph().clientWidth / extent().width, graph().clientHeight / extent().height);

  /** Centred in each direction in which it fits. */
  function opening(scale) {
    const x = Math.min(0, (extent().width - graph().clientWidth / scale) / 2);
    return { scale, x, y: Math.min(0, (extent().height - graph().clientHeight / scale) / 2) };
  }

  const view = () => chosen ?? opening(Math.max(READABLE, fittingScale()));

  function look(at = chosen) {
    chosen = at;
    const { x, y, scale } = view();
    graph().setAttribute("viewBox", `${x} ${y} ${graph().clientWidth / scale} ${graph().clientHeight / scale}`);
    graph().toggleAttribute("data-ui-far", scale < FAR);
  }

  function pan(right, down, { x, y, scale } = view()) {
    look({ x: x + right / scale, y: y + down / scale, scale });
  }

  function zoom(factor, left = graph().clientWidth / 2, top = graph().clientHeight / 2) {
    const before = view();
    const scale = Math.min(ZOOM_MAX, Math.max(fittingScale() / 2, before.scale * factor));
    look({ x: before.x + left / before.scale - left / scale, y: before.y + top / before.scale - top / scale, scale });
  }

  /** Centres an element that is out of sight or too small to read. */
  function reveal(element) {
    if (view().scale < FAR) zoom(READABLE / view().scale);
    const [box, frame] = [element, graph()].map((each) => each.getBoundingClientRect());
    if (box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom) return;
    pan((box.left + box.right - frame.left - frame.right) / 2, (box.top + box.bottom - frame.top - frame.bottom) / 2);
    // Centring stops at the graph's edges, so that no more of it is hidden than need be.
    const { x, y, scale } = view();
    const least = opening(scale);
    const within = (at, low, spare) => Math.max(low, Math.min(at, spare));
    look({
      x: within(x, least.x, extent().width - frame.width / scale),
      y: within(y, least.y, extent().height - frame.height / scale),
      scale,
    });
  }

  /** Dims all but the nodes that were found, or else the node in hand and its neighbours. */
  function highlight() {
    const nodes = all(".node");
    const text = byId("find").value.trim().toLowerCase();
    const found = text ? nodes.filter((node) => node.dataset.name.toLowerCase().includes(text)) : [];
    const inHand = [":hover", ":focus-visible", "[aria-current]"].flatMap((state) => all(`.node${state}`)).slice(0, 1);
    const centres = new Set((found.length ? found : inHand).map((node) => node.dataset.node));
    const lit = new Set(centres);
    for (const edge of all(".edge")) {
      const ends = [edge.dataset.from, edge.dataset.to];
      const touches = ends.some((end) => centres.has(end));
      if (touches) ends.forEach((end) => lit.add(end));
      edge.toggleAttribute("data-ui-dim", centres.size > 0 && !touches);
    }
    for (const node of nodes) {
      node.toggleAttribute("data-ui-dim", centres.size > 0 && !lit.has(node.dataset.node));
      node.toggleAttribute("data-ui-found", found.includes(node));
    }
    const tally = text ? `${found.length} of ${nodes.length}` : "";
    if (byId("matches").textContent !== tally) byId("matches").textContent = tally;
    return found;
  }

  function settle() {
    if (!graph()) return;
    const scale = Math.max(READABLE, Math.min(1.1, graph().clientWidth / extent().width));
    graph().style.height = `${Math.max(260, extent().height * scale + 24)}px`;
    look();
    highlight();
    const [selected] = all(".node[aria-current]");
    if (selected && selected.getAttribute("href") !== selectedLink) reveal(selected);
    selectedLink = selected?.getAttribute("href");
  }

  const actions = {
    in: () => zoom(1.3),
    out: () => zoom(1 / 1.3),
    fit: () => look(opening(fittingScale())),
  };
  const keys = {
    "+": actions.in,
    "=": actions.in,
    "-": actions.out,
    0: actions.fit,
    ArrowLeft: () => pan(-80, 0),
    ArrowRight: () => pan(80, 0),
    ArrowUp: () => pan(0, -80),
    ArrowDown: () => pan(0, 80),
    Escape: () => byId("close")?.click(),
  };

  const troubled = () => all(".node:has(.warn, .bad)");

  /** Selects the one of `nodes` after that which is selected now. */
  function selectNext(nodes) {
    const next = nodes[(nodes.findIndex((node) => node.hasAttribute("aria-current")) + 1) % nodes.length];
    next?.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
  }

  document.addEventListener("rendered", settle);
  // A graph that does not fit opens where the trouble is.
  addEventListener("load", () => selectedLink ?? all(".node:has(.bad)").concat(troubled()).slice(0, 1).forEach(reveal));
  on("click", "#next-stuck", () => selectNext(troubled()));
  addEventListener("resize", settle);
  on("click", "[data-zoom]", (_, button) => actions[button.dataset.zoom]());
  for (const type of ["pointerover", "pointerout", "focusin", "focusout"]) on(type, ".node", highlight);
  on("focusin", "#graph a:focus-visible", (_, link) => reveal(link));
  on("input", "#find", () => highlight().slice(0, 1).forEach(reveal));
  on("keydown", "#find", (event) => event.key === "Enter" && selectNext(highlight()));

  on("keydown", "#graph", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });

  // A pinch on a touchpad comes as a wheel with Ctrl. A plain wheel is left to scroll the page.
  on("wheel", "#graph", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const frame = graph().getBoundingClientRect();
    zoom(Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 100), event.clientX - frame.left, event.clientY - frame.top);
  }, { passive: false });

  on("dragstart", "#graph", (event) => event.preventDefault());
  on("pointerdown", "#graph", (event) => {
    if (event.button === 0) drag = { left: event.clientX, top: event.clientY, from: view() };
  });
  on("pointermove", "#graph", (event) => {
    if (!drag) return;
    const [right, down] = [drag.left - event.clientX, drag.top - event.clientY];
    if (!graph().hasPointerCapture(event.pointerId) && Math.hypot(right, down) < DRAG_PIXELS_MIN) return;
    // With the pointer captured, the end of the drag is no click on the node under it.
    graph().setPointerCapture(event.pointerId);
    graph().toggleAttribute("data-ui-dragging", true);
    pan(right, down, drag.from);
  });
  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, () => {
      drag = undefined;
      graph()?.toggleAttribute("data-ui-dragging", false);
    });
  }
}

// Shows a chart's values for the window that the pointer or the arrow keys are on.
{
  let pointed;

  function point(column) {
    pointed?.removeAttribute("data-ui-pointed");
    pointed = column?.isConnected ? column : undefined;
    const tip = byId("tip");
    if (!tip) return;
    tip.hidden = !pointed;
    if (!pointed) return;
    pointed.setAttribute("data-ui-pointed", "");
    if (tip.textContent !== pointed.dataset.tip) tip.textContent = pointed.dataset.tip;
    const { left, right, top } = pointed.getBoundingClientRect();
    const fitsRight = right + tip.offsetWidth + 24 < innerWidth;
    tip.style.left = `${Math.max(0, fitsRight ? right + 8 : left - tip.offsetWidth - 8)}px`;
    tip.style.top = `${top}px`;
  }

  on("pointerover", "[data-tip]", (_, column) => point(column));
  on("pointerout", "[data-tip]", () => point());
  on("focusin", ".chart:focus-visible", (_, chart) => point(all("[data-tip]", chart).at(-1)));
  on("focusout", ".chart", () => point());
  on("keydown", ".chart", (event, chart) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const columns = all("[data-tip]", chart);
    point(columns[columns.indexOf(pointed) + step] ?? pointed);
  });
  for (const type of ["rendered", "scroll"]) document.addEventListener(type, () => point(pointed));
}

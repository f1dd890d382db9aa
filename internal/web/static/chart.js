// What the charts have in common: size, theme, and a cursor that keys can move.
import { h, onResize } from "./dom.js";
import { colour } from "./theme.js";
import uPlot from "./vendor/uplot.js";

/** @returns {uPlot.Axis} */
export const axis = () => ({
  font: `11px ${getComputedStyle(document.body).fontFamily}`, stroke: () => colour("muted"),
  grid: { stroke: () => colour("grid"), width: 1 }, ticks: { show: false }, gap: 6,
});

/**
 * Adds a chart to parent, which must be on the page. onCursor is given the index under the cursor.
 * @param {HTMLElement} parent
 * @param {{label: string, data: uPlot.AlignedData, options: Omit<uPlot.Options, "width">, signal: AbortSignal, onCursor: (index: number | null) => void}} chart
 */
export function drawChart(parent, { label, data, options, signal, onCursor }) {
  const element = parent.appendChild(h("div", { class: "chart", tabindex: 0, role: "group", "aria-label": `${label}. The left and right keys read its values.` }));
  const plot = new uPlot({
    ...options, width: element.clientWidth, legend: { show: false },
    hooks: { ...options.hooks, setCursor: [(u) => onCursor(u.cursor.idx ?? null)] },
  }, data, element);

  const stops = [...data[0].keys()].filter((i) => data[1][i] != null);
  element.addEventListener("keydown", (event) => {
    const at = stops.indexOf(plot.cursor.idx ?? -1), last = stops.length - 1;
    const to = { ArrowLeft: at < 0 ? last : Math.max(at - 1, 0), ArrowRight: Math.min(at + 1, last), Home: 0, End: last }[event.key];
    if (to === undefined || last < 0 || event.altKey) return;
    event.preventDefault();
    plot.setCursor({ left: plot.valToPos(data[0][stops[to]], "x"), top: 1 });
  });
  onResize(element, signal, (width) => plot.setSize({ width, height: options.height }));
  addEventListener("themechange", () => plot.redraw(), { signal });
  signal.addEventListener("abort", () => {
    // The picture stays until the next one has loaded, so that the page does not jump.
    const { root } = plot;
    plot.destroy();
    element.append(root);
    element.inert = true;
  });
  onCursor(null);
}

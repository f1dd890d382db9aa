// The chart of a function's calls by duration.
import { axis, drawChart } from "./chart.js";
import { fill, h } from "./dom.js";
import { count, duration, percent, plural } from "./format.js";
import { colour } from "./theme.js";
import uPlot from "./vendor/uplot.js";

// probe splits each doubling of nanoseconds into 32 equal buckets. A bar joins whole ones.
const perDoubling = 32, maxBars = 48, minBars = 16;

/** Numbers the bucket that begins at a duration. @param {number} ms */
function position(ms) {
  const ns = Math.max(Math.round(ms * 1e6), 1), power = Math.floor(Math.log2(ns));
  return Math.round(perDoubling * (power + ns / 2 ** power - 1));
}

/** The inverse of position. @param {number} n */
const start = (n) => 2 ** Math.floor(n / perDoubling) * (1 + n % perDoubling / perDoubling) / 1e6;

/** @param {HTMLElement} parent @param {api.HistogramBucket[]} buckets the shortest first @param {AbortSignal} signal */
export function drawHistogram(parent, buckets, signal) {
  const [low, high] = [position(buckets[0].from_ms), position(buckets[buckets.length - 1].from_ms)];
  const step = 2 ** Math.max(Math.ceil(Math.log2((high - low + 1) / maxBars)), 0);
  const used = Math.floor(high / step) - Math.floor(low / step) + 1, margin = Math.max(Math.ceil((minBars - used) / 2), 1);
  const first = Math.max(Math.floor(low / step) - margin, 0), calls = Array(used + 2 * margin).fill(0);
  for (const b of buckets) calls[Math.floor(position(b.from_ms) / step) - first] += b.calls;
  const total = calls.reduce((sum, n) => sum + n);
  /** @param {number} bar */
  const edge = (bar) => duration(start((first + bar) * step));

  const readout = parent.appendChild(h("div", { class: "readout", "aria-live": "polite" }));
  drawChart(parent, {
    label: "Calls by duration", signal,
    onCursor: (i) => fill(readout, h("span", { class: "label" }, "Calls by duration"),
      h("span", { class: "muted grow right" }, i == null ? "bars widen with duration" : `${edge(i)} to ${edge(i + 1)}: ${plural(calls[i], "call")}, ${percent(100 * calls[i] / total)}`)),
    data: [calls.map((_, i) => i + 0.5), calls.map((n) => n || null)],
    options: {
      height: 210, padding: [10, 28, 0, 4], cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
      scales: { x: { time: false, range: [0, calls.length] }, y: { range: (_, __, most) => [0, 1.08 * most] } },
      axes: [
        { ...axis(), size: 30, space: 70, incrs: [1, 2, 4, 8, 16, 32], grid: { show: false }, values: (_, ticks) => ticks.map(edge) },
        { ...axis(), size: 62, space: 36, incrs: Array.from({ length: 36 }, (_, i) => [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3)), values: (_, ticks) => ticks.map(count) },
      ],
      series: [{}, { paths: uPlot.paths.bars?.({ size: [0.86, Infinity] }), fill: () => colour("p95"), width: 0, points: { show: false } }],
      hooks: { draw: [(u) => drawFeet(u, calls)] },
    },
  });
}

/** Gives each bar a least height, so that one slow call among a million shows. @param {uPlot} u @param {number[]} calls */
function drawFeet(u, calls) {
  const { ctx, bbox } = u, width = bbox.width / calls.length, height = 2 * uPlot.pxRatio;
  ctx.save();
  ctx.fillStyle = colour("p95");
  calls.forEach((n, i) => n > 0 && ctx.fillRect(bbox.left + (i + 0.07) * width, bbox.top + bbox.height - height, 0.86 * width, height));
  ctx.restore();
}

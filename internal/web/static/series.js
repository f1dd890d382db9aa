// The chart of an endpoint's latency over time.
import { axis, drawChart } from "./chart.js";
import { fill, h } from "./dom.js";
import { dotted, duration, moment, plural, rate, span } from "./format.js";
import { badge, perMinute } from "./parts.js";
import { amended, go } from "./route.js";
import { colour } from "./theme.js";
import uPlot from "./vendor/uplot.js";

const percentiles = /** @type {const} */ (["p50", "p95", "p99"]);

/** A period may lack its ends, though a point's never does. @param {string | undefined} time */
const seconds = (time) => Date.parse(time ?? "") / 1000;
/** @param {api.Point} p */
const middle = (p) => (seconds(p.from) + seconds(p.to)) / 2;

/** @param {HTMLElement} parent @param {api.Point[]} points @param {api.EndpointAnomaly | undefined} anomaly @param {AbortSignal} signal */
export function drawSeries(parent, points, anomaly, signal) {
  // A row without a point breaks the lines.
  /** @type {{x: number, point?: api.Point}[]} */
  const rows = points.flatMap((point) => [...(point.after_gap ? [{ x: seconds(point.from) }] : []), { x: middle(point), point }]).sort((a, b) => a.x - b.x);
  const [first, last] = [seconds(points[0].from), Math.max(...points.map((p) => seconds(p.to)))];
  const readout = parent.appendChild(h("div", { class: "readout", "aria-live": "polite" }));

  /** @param {number | null} index */
  const onCursor = (index) => {
    const p = rows[index ?? -1]?.point;
    fill(readout, percentiles.map((name) => h("span", { class: `key ${name}` }, name, p && h("b", {}, duration(p[`${name}_latency_ms`])))),
      p?.slower && badge("slower", "bad"), p?.failing && badge("failing", "bad"),
      !p && (anomaly || points.some((q) => q.slower || q.failing)) && h("span", { class: "key anomaly" }, "anomaly"),
      h("span", { class: "muted grow right" }, p ?
        dotted(p.total_calls != null && (p.calls_per_minute_margin == null ? "" : "~") + plural(p.total_calls, "request"), `${perMinute(p)} a minute`, `${rate(p.error_rate)} errors`, span(p)) :
        "Drag across the chart to choose a window"));
  };

  /** @param {uPlot} u */
  const choose = (u) => {
    if (u.select.width < 8) return;
    /** @param {number} left @param {(n: number) => number} round */
    const time = (left, round) => new Date(1000 * round(u.posToVal(left, "x"))).toISOString();
    go(amended({ since: time(u.select.left, Math.floor), until: time(u.select.left + u.select.width, Math.ceil) }));
  };

  /** @param {number} time @param {number} step */
  const tick = (time, step) => (step >= 86400 ? moment(1000 * time).slice(5, 10) : moment(1000 * time).slice(last - first > 86400 ? 5 : 11, step < 60 ? 19 : 16));
  drawChart(parent, {
    label: "Latency over time", signal, onCursor,
    data: [rows.map((r) => r.x), ...percentiles.map((name) => rows.map((r) => r.point?.[`${name}_latency_ms`] ?? null))],
    options: {
      height: 230, padding: [10, 28, 0, 4], cursor: { y: false, drag: { x: true, y: false, setScale: false } },
      scales: { x: { range: [first, Math.max(last, first + 1)] }, y: { range: (_, __, most) => [0, 1.12 * (most ?? 1)] } },
      axes: [
        { ...axis(), size: 30, space: 110, grid: { show: false }, values: (_, ticks, __, ___, step) => ticks.map((t) => tick(t, step)) },
        { ...axis(), size: 62, space: 40, values: (_, ticks) => ticks.map(duration) },
      ],
      series: [{}, ...percentiles.map((name) => ({
        stroke: () => colour(name), width: name === "p95" ? 2 : 1.25,
        // A point between two gaps has no line to show it.
        points: { show: true, size: rows.length > 80 ? 3 : 5, width: 0, fill: () => colour(name) },
      }))],
      hooks: { setSelect: [choose], drawClear: [(u) => drawMarks(u, points, anomaly)] },
    },
  });
}

/** Shades the anomalies, and draws the baseline and each change of build. @param {uPlot} u @param {api.Point[]} points @param {api.EndpointAnomaly | undefined} anomaly */
function drawMarks(u, points, anomaly) {
  const { ctx, bbox } = u, pixel = uPlot.pxRatio;
  /** @param {string | undefined} time */
  const x = (time) => Math.round(u.valToPos(seconds(time), "x", true));
  /** @param {string} name @param {string} text @param {number[]} ends */
  const rule = (name, text, [x0, y0, x1, y1]) => {
    ctx.strokeStyle = ctx.fillStyle = colour(name);
    ctx.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
    ctx.fillText(text, x0 + 5 * pixel, y0 + 4 * pixel);
  };
  ctx.save();
  ctx.fillStyle = colour("bad-soft");
  for (const p of points) {
    if (p.slower || p.failing || anomaly && middle(p) >= seconds(anomaly.since)) ctx.fillRect(x(p.from), bbox.top, Math.max(x(p.to) - x(p.from), 2 * pixel), bbox.height);
  }
  Object.assign(ctx, { lineWidth: pixel, font: `${11 * pixel}px ${getComputedStyle(document.body).fontFamily}`, textAlign: "left", textBaseline: "top" });
  ctx.setLineDash([4 * pixel, 4 * pixel]);
  const builds = new Set([points[0].build_id]);
  for (const p of points) {
    if (!builds.has(p.build_id)) rule("muted", `build ${p.build_id.slice(0, 7)}`, [x(p.from), bbox.top, x(p.from), bbox.top + bbox.height]);
    builds.add(p.build_id);
  }
  if (anomaly?.slower) {
    const y = Math.round(u.valToPos(anomaly.slower.baseline_p95_ms, "y", true));
    rule("bad", "p95 before", [Math.max(x(anomaly.since), bbox.left), y, bbox.left + bbox.width, y]);
  }
  ctx.restore();
}

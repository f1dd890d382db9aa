// A service's endpoints, and the latency of one of them over time.
import { warnings } from "./advice.js";
import { call } from "./api.js";
import { questionBox } from "./ask.js";
import { fill, h } from "./dom.js";
import { absent, count, dotted, duration, moment, provenance, rate, visible } from "./format.js";
import { badge, functionLink, omitted, panelHead, perMinute, table } from "./parts.js";
import { amended, href, selection } from "./route.js";
import { drawSeries } from "./series.js";
import { empty, load, successive } from "./status.js";

/** @param {import("./route.js").Context} context */
export function overview({ main, params, signal: leaving, follow }) {
  const chart = h("section", { id: "series", class: "panel" }), list = h("section", { id: "endpoints", class: "panel" }), next = successive(leaving);
  fill(main, questionBox(), chart, list);
  /** @type {api.SeriesReply | undefined} */
  let history;
  /** @type {Map<string, {link: HTMLElement, badges: HTMLElement}>} */
  const rows = new Map();

  function markRows() {
    for (const [endpoint, { link, badges }] of rows) {
      link.ariaCurrent = endpoint === history?.endpoint ? "true" : null;
      const anomaly = history?.anomalies?.find((a) => a.endpoint === endpoint);
      fill(badges, anomaly?.slower && badge(`${count(anomaly.slower.regression_pct)}% slower`, "bad"), anomaly?.error_rate != null && badge("failing", "bad"));
    }
  }

  /** @param {string | undefined} endpoint */
  function showSeries(endpoint) {
    const signal = next();
    load(chart, signal, async () => {
      const reply = history = await call("GetEndpointHistory", { ...selection(params), endpoint }, { signal });
      markRows();
      if (!reply.points?.length) return fill(chart, empty("No requests were counted in this window", "choose another window, or measure the service under load with `sudo probe attach PID`"));
      const anomaly = reply.anomalies?.find((a) => a.endpoint === reply.endpoint);
      fill(chart, panelHead(h("span", { class: "name" }, visible(reply.endpoint)), anomaly && h("span", { class: "bad" }, describe(anomaly)),
        h("a", { class: "grow right", href: href("flame", { endpoint: reply.endpoint }) }, "Flame graph")));
      return drawSeries(chart, reply.points, anomaly, signal);
    });
  }
  follow("endpoint", showSeries);
  showSeries(params.endpoint);

  /** @param {api.Endpoint} e */
  function name({ endpoint, total_calls: calls }) {
    if (!calls) return h("span", { class: "name muted" }, visible(endpoint));
    const row = { link: h("a", { class: "name", href: amended({ endpoint }) }, visible(endpoint)), badges: h("span") };
    rows.set(endpoint, row);
    return [row.link, row.badges];
  }
  load(list, leaving, async () => {
    const reply = await call("ListEndpoints", selection(params), { signal: leaving });
    fill(list, panelHead("Endpoints", h("span", { class: "muted grow right" }, provenance(reply))),
      !reply.endpoints?.length ? empty("No HTTP or gRPC route was found", "the flame graph and the search work without one") :
        table(["Endpoint", "Handler:wide", "Per minute:num wide", "p50:num wide", "p95:num", "p99:num wide", "Errors:num"], reply.endpoints.map((e) => [
          name(e), e.handler ? functionLink(e.handler.function_name) : absent, perMinute(e),
          duration(e.p50_latency_ms), duration(e.p95_latency_ms), duration(e.p99_latency_ms), h("span", { class: e.error_rate ? "bad" : undefined }, rate(e.error_rate)),
        ])),
      omitted(reply.omitted), warnings(reply));
    markRows();
  });
}

/** @param {api.EndpointAnomaly} anomaly */
function describe({ slower, error_rate: failing, since }) {
  return `${dotted(slower && `p95 rose from ${duration(slower.baseline_p95_ms)} to ${duration(slower.current_p95_ms)}`, failing != null && `${rate(failing)} fail`)} since ${moment(since)}`;
}

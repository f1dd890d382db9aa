// A function's latency and slow calls, as stored or as a live trace finds them.
import { said, warnings } from "./advice.js";
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { count, duration, moment, plural, rate, shortSource, span, visible } from "./format.js";
import { drawHistogram } from "./histogram.js";
import { functionLink, panelHead } from "./parts.js";
import { selection } from "./route.js";
import { empty, failure, load, successive } from "./status.js";
import { trace } from "./trace.js";

const durations = [10, 30, 60, 300];

/** @param {import("./route.js").Params} params @param {AbortSignal} leaving @param {() => void} traced is called once a trace is stored */
export function latencyPanel(params, leaving, traced) {
  const caption = h("span", { id: "caption", class: "muted grow" }), problem = h("div"), body = h("div"), figures = h("dl", { class: "figures" });
  const length = h("select", { "aria-label": "Length of the trace" }, durations.map((s) => h("option", { value: s, selected: s === 30 }, `for ${duration(1000 * s)}`)));
  const button = h("button", { id: "trace", class: "primary", click: () => (stop ? stop.abort() : start()) }, "Trace live");
  const element = h("section", { id: "latency", class: "panel" }, panelHead("Latency", caption, button, length), problem, body);
  const nextLoad = successive(leaving), nextChart = successive(leaving);
  /** @type {AbortController | undefined} */
  let stop;

  /** @param {api.Statistics | api.LatencyReply} s */
  function showFigures(s) {
    fill(figures, Object.entries({
      Calls: count(s.total_calls), "Per minute": count(s.calls_per_minute), p50: duration(s.p50_latency_ms), p95: duration(s.p95_latency_ms),
      p99: duration(s.p99_latency_ms), Slowest: duration(s.max_latency_ms), Errors: rate(s.error_rate),
    }).map(([name, value]) => h("div", {}, h("dt", { class: "label" }, name), h("dd", {}, value))));
  }

  /** @param {api.Statistics | api.LatencyReply} statistics @param {Pick<api.SessionReply, "histogram" | "slow_outliers" | "errors"> & api.Notes} reply */
  function show(statistics, reply) {
    const chart = h("div"), signal = nextChart(), opened = [...body.querySelectorAll("details[open]")].map((d) => d.id), focused = document.activeElement?.closest("details")?.id;
    showFigures(statistics);
    fill(body, figures, Boolean(reply.histogram?.length) && h("div", { class: "halves" }, chart, slowCalls(reply.slow_outliers ?? [], opened)),
      (reply.errors ?? []).map((e) => h("p", { class: "note" }, `${plural(e.count, "call")} returned ${returned(e)}`)), warnings(reply)).ariaBusy = null;
    if (reply.histogram?.length) drawHistogram(chart, reply.histogram, signal);
    if (focused) document.getElementById(focused)?.querySelector("summary")?.focus();
  }

  function showStored() {
    const signal = nextLoad();
    load(body, signal, async () => {
      const reply = await call("GetFunctionLatency", { ...selection(params), function: params.name }, { signal });
      fill(caption, span(reply));
      if (reply.total_calls == null) fill(body, empty("It was not timed in this window", "a trace times every call in the running service, until you stop it or leave this page"));
      else show(reply, reply);
    });
  }

  /** @param {string} text */
  const say = (text) => fill(caption, h("span", { class: "live" }, text));

  async function start() {
    stop = new AbortController();
    length.disabled = true;
    fill(button, "Stop");
    fill(problem);
    say("Attaching…");
    try {
      const final = await trace({ service: params.service, host: params.host, function: params.name, duration_ns: Number(length.value) * 1e9, callees: true }, {
        leaving, stop: stop.signal,
        onStart: () => {
          nextLoad();
          fill(body, fill(figures)).ariaBusy = null;
        },
        onProgress: (p) => {
          say(`Tracing: ${Math.floor(p.elapsed_ns / 1e9)} of ${Math.round(p.duration_ns / 1e9)} s`);
          if (p.timings?.length) showFigures(p.timings[0].statistics);
        },
        onResults: (session) => show(session.statistics, session),
      });
      const endedEarly = final.status === "stopped" && !stop.signal.aborted;
      fill(caption, `Traced ${span(final)}`, endedEarly && [" · ended early. ", ...said(final, final.stop_reason ?? "")]);
      show(final.statistics, final);
      traced();
    } catch (error) {
      if (leaving.aborted) return;
      fill(problem, failure(error));
      fill(caption);
      showStored();
    }
    stop = undefined;
    length.disabled = false;
    fill(button, "Trace live");
  }
  return { element, showStored };
}

/** @param {api.Error} e */
const returned = (e) => visible((e.sentinel ?? e.error_type) + (e.text ? `${e.text_is_example ? ", for example" : ""}: ${e.text}` : ""));

/** @param {api.Outlier[]} calls @param {string[]} opened the IDs of those that stay open */
function slowCalls(calls, opened) {
  return h("div", { class: "slow" }, h("h3", { class: "label" }, "Slowest traced calls"),
    calls.length === 0 && h("p", { class: "muted" }, "Only a trace keeps single calls."),
    calls.map((c) => {
      const id = `call-${c.goroutine}-${c.timestamp}`, longest = c.calls?.[0];
      return h("details", { id, open: opened.includes(id) },
        h("summary", {}, h("b", {}, duration(c.duration_ms)), h("span", { class: "muted" }, moment(c.timestamp).slice(11)),
          c.error ? h("span", { class: "bad" }, returned(c.error)) : longest && h("span", { class: "muted" }, `${duration(longest.duration_ms)} in ${functionLink(longest.function_name).textContent}`)),
        h("ul", {},
          (c.calls ?? []).map((callee) => h("li", {}, h("span", { class: "muted" }, `${duration(callee.duration_ms)} in `), functionLink(callee.function_name), callee.total_calls > 1 && ` ×${callee.total_calls}`)),
          (c.stack ?? []).map((f) => h("li", {}, h("span", { class: "muted" }, "from "), functionLink(f.function_name), h("span", { class: "muted" }, ` ${shortSource(f)}`)))));
    }));
}

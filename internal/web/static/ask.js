// The question box, and the view of its answer.
import { recommendation, warnings } from "./advice.js";
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { change, dotted, duration, margin, percent, plural, provenance, rate, shortSource, source, spent, visible } from "./format.js";
import { badge, functionLink, omitted, panelHead, perMinute, shareBar, table } from "./parts.js";
import { go, href, selection } from "./route.js";
import { load, loading } from "./status.js";

/** @param {string} [question] */
export function questionBox(question) {
  const input = h("input", { id: "question", class: "grow", value: question, required: true, maxlength: 500, autocomplete: "off", "aria-label": "Question", placeholder: "Ask, as in: why is checkout slow?" });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    go(href("ask", { q: input.value }));
  };
  return h("form", { class: "row question", submit }, input, h("button", { class: "primary" }, "Ask"));
}

/** @param {import("./route.js").Context} context */
export function askView({ main, params, signal }) {
  const answer = h("div", { id: "answer", class: "stack" });
  fill(main, questionBox(params.q), answer);
  if (!params.q) return;
  /** @param {import("./api.js").StreamEvent} event */
  const onEvent = ({ event, progress }) => {
    if (event === "indexing") fill(answer, loading("Indexing the binary…"));
    if (progress) fill(answer, loading(`Measuring the service now: ${Math.floor(progress.elapsed_ns / 1e9)} of ${Math.round(progress.duration_ns / 1e9)} s`));
  };
  load(answer, signal, async () => {
    const reply = await call("Investigate", { ...selection(params), question: params.q }, { signal, onEvent });
    const confidence = reply.confidence === "high" ? badge("high confidence", "good") : badge(reply.confidence === "low" ? "low confidence" : "no evidence", "warn");
    fill(answer,
      h("section", { class: "panel" },
        panelHead("Answer", confidence, h("span", { class: "muted grow right" }, provenance(reply))),
        findings(reply), recommendation(reply), warnings(reply)),
      path(reply), anomalies(reply),
      reply.matches && h("section", { class: "panel" }, panelHead("Functions that match the words"),
        table(["Function", "Source:wide"], reply.matches.map((m) => [functionLink(m.function_name), shortSource(m)]))));
  });
}

/** @param {api.AskReply} reply */
function findings({ bottleneck, error_origin: origin, lock_holder: holder, stuck = [] }) {
  /** @param {string} role @param {api.Place} place @param {string} detail @param {string} [service] if it is not the one that was asked about */
  const finding = (role, place, detail, service) => h("div", { class: "finding" },
    h("span", { class: "label" }, role), functionLink(place.function_name, service),
    h("span", { class: "muted", title: source(place) }, dotted(service && `in ${visible(service)}`, detail, shortSource(place))));
  return [
    origin && finding(origin.panic ? "Panics in" : "The error arises in", origin, visible(dotted(origin.sentinel ?? origin.error_type, origin.text_is_example ? `for example: ${origin.text}` : origin.text))),
    bottleneck && finding("Bottleneck", bottleneck, dotted(`${percent(bottleneck.path_pct)} of the time`, spent(bottleneck)), bottleneck.service_name),
    holder && finding("Likely holder of the lock", holder, "", bottleneck?.service_name),
    holder?.bottleneck && holder.bottleneck.function_name !== holder.function_name && finding("Its time goes to", holder.bottleneck, spent(holder.bottleneck), bottleneck?.service_name),
    ...stuck.map((s) => finding("Stuck", s, `${plural(s.goroutines, "goroutine")} on ${visible(s.wait_reason)}, the longest for at least ${duration(s.waited_ms)}`, s.service_name)),
  ];
}

/** @param {api.AskReply} reply */
function path({ path: steps, path_omitted: left, endpoint }) {
  if (!steps?.length) return null;
  /** @param {number} i */
  const serviceOf = (i) => steps.slice(0, i + 1).reverse().find((step) => step.service_name)?.service_name;
  return h("section", { class: "panel" },
    panelHead("Where the time goes",
      endpoint && h("span", { class: "muted" }, dotted(visible(endpoint.endpoint), `p95 ${duration(endpoint.p95_latency_ms)}`, `${perMinute(endpoint)} a minute`)),
      h("a", { class: "grow right", href: href("flame", endpoint ? { endpoint: endpoint.endpoint } : { focus: steps[0].function_name }) }, "Flame graph")),
    table(["Function", "Of its caller:num", ":wide", "Each request:num wide", "State:wide", "Evidence:wide"], steps.map((step, i) => [
      [i > 0 && h("span", { class: "muted" }, "↳ "), functionLink(step.function_name, serviceOf(i)),
        step.spawned && badge("goroutine"), step.service_name && badge(`in ${visible(step.service_name)}`)],
      percent(step.contribution_pct), shareBar(step.contribution_pct, step.cpu_pct),
      [duration(step.ms_per_request), step.added_ms != null && badge(change(step.added_ms), step.added_ms > 0 ? "bad" : "")], spent(step),
      h("span", { class: "muted" }, step.evidence, step.margin_pct != null && ` ±${margin(step.margin_pct)}%`),
    ])), omitted(left));
}

/** @param {api.AskReply} reply */
function anomalies(reply) {
  /** @param {{service_name: string, endpoint: string}} a */
  const link = (a) => h("a", { class: "name", href: href("overview", { service: a.service_name, endpoint: a.endpoint }) }, visible(a.endpoint));
  /** @param {api.Regression} r */
  const rise = (r) => `p95 from ${duration(r.baseline_p95_ms)} to ${duration(r.current_p95_ms)}`;
  const rows = [
    ...(reply.performance_anomalies ?? []).map((a) => [link(a), rise(a)]),
    ...(reply.error_anomalies ?? []).map((a) => [link(a), `${rate(a.error_rate)} fail`]),
    ...(reply.function_anomalies ?? []).map((a) => [functionLink(a.function_name, a.service_name), dotted(rise(a), a.error_rate != null && `${rate(a.error_rate)} fail`)]),
  ];
  return rows.length > 0 && h("section", { class: "panel" }, panelHead("Anomalies"), table(["In", "Change"], rows));
}

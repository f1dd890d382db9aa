// A function between its callers and its callees. Rows have one height, so the edges need no layout.
import { fill, h, svg } from "./dom.js";
import { dotted, duration, margin, percent, plural, shortName, source, spent } from "./format.js";
import { functionLink, omitted, shareBar } from "./parts.js";

// rowHeight is as in callgraph.css. A column shows shortRows until it is opened.
const rowHeight = 56, shortRows = 5;

/** @typedef {{title: Node, pct: Figure, margin?: Figure, cpu?: Figure, detail: string, hint?: string}} Row */

/** @param {number | undefined} n */
const oneOf = (n) => n !== undefined && `one of ${n} possible targets`;

/** @param {api.Caller} c @returns {Row} */
const caller = (c) => ({
  title: functionLink(c.function_name), pct: c.time_pct, hint: source(c),
  detail: dotted(c.time_pct != null && "sampled", c.call_frequency && `timed: ${c.call_frequency} calls it`, oneOf(c.possible_targets) && `static, ${oneOf(c.possible_targets)}`) || "static",
});

/** @param {api.Callee} c @param {boolean} spawned @returns {Row} */
const callee = (c, spawned) => ({
  title: functionLink(c.function_name), pct: c.contribution_pct ?? c.cpu_share_pct, margin: c.margin_pct, cpu: c.cpu_share_pct == null ? c.cpu_pct : 100,
  detail: dotted(c.evidence, spawned && "goroutine", c.inlined && "inlined", c.cpu_share_pct != null && "share of CPU time", oneOf(c.possible_targets),
    c.avg_duration_ms != null && `${duration(c.avg_duration_ms)} a call`, spent(c),
    c.p95_contribution_pct != null && `${percent(c.p95_contribution_pct)} at p95`, c.evidence === "sampled" && plural(c.samples ?? 0, "sample")),
  hint: source(c),
});

/** @param {api.ContextReply} reply */
export function callGraph(reply) {
  const callers = (reply.called_by ?? []).map(caller);
  const callees = [
    ...(reply.calls ?? []).map((c) => callee(c, false)), ...(reply.spawns ?? []).map((c) => callee(c, true)),
    ...(reply.self_pct ? [{ title: h("span", { class: "muted" }, "Its own code"), pct: reply.self_pct, detail: "what no callee accounts for" }] : []),
  ].sort((a, b) => (b.pct ?? -1) - (a.pct ?? -1));
  const centre = Math.max(Math.min(Math.max(callers.length, callees.length), 3), 1) * rowHeight / 2;

  const subject = h("div", { class: "node subject" },
    h("strong", { class: "name" }, shortName(reply.function.function_name)),
    h("span", { class: "detail" }, reply.samples > 0 ? plural(reply.samples, "sample") : "not seen in any sample"),
    h("span", { class: "detail" }, spent(reply)));
  subject.style.setProperty("--centre", `${centre}px`);
  return h("div", { class: "callgraph" },
    column("callers", "Called by, with the share of this function's time", callers, reply.called_by_omitted ?? 0, centre), subject,
    column("callees", "Calls, with the share of this function's time", callees, (reply.calls_omitted ?? 0) + (reply.spawns_omitted ?? 0), centre));
}

/** @param {"callers" | "callees"} side @param {string} title @param {Row[]} all @param {number} left @param {number} centre */
function column(side, title, all, left, centre) {
  const element = h("div", { class: `side ${side}` });
  /** @param {number} n */
  function show(n) {
    const rows = all.slice(0, n);
    const open = () => {
      show(all.length);
      element.querySelectorAll("li")[n].querySelector("a")?.focus();
    };
    fill(element, h("h3", { class: "label" }, title),
      h("div", { class: "nodes" }, h("ul", {}, rows.map(node)),
        rows.length === 0 && h("p", { class: "more" }, "None is known"),
        n < all.length ? h("button", { class: "quiet", click: open }, `Show ${all.length - n} more`) : omitted(left)),
      edges(rows, centre, side === "callers"));
  }
  show(all.length > shortRows + 1 ? shortRows : all.length);
  return element;
}

/** @param {Row} n */
const node = (n) => h("li", { class: n.pct == null ? "node unmeasured" : "node" },
  h("div", { class: "row" }, n.title, h("b", {}, percent(n.pct), n.margin != null && h("small", {}, ` ±${margin(n.margin)}`))),
  h("span", { class: "detail", title: dotted(n.detail, n.hint) }, n.detail), shareBar(n.pct, n.cpu));

/** An edge is as thick as its share, and dashed if that was not measured. @param {Row[]} rows @param {number} centre @param {boolean} inward */
function edges(rows, centre, inward) {
  return svg("svg", { class: "edges", width: 56, height: Math.max(rows.length * rowHeight, 2 * centre), "aria-hidden": "true" }, rows.map(({ pct }, i) => {
    const y = (i + 0.5) * rowHeight, [from, to] = inward ? [y, centre] : [centre, y];
    return svg("path", { d: `M0 ${from}C28 ${from} 28 ${to} 56 ${to}`, class: pct == null ? "unmeasured" : undefined, "stroke-width": 1 + Math.min(pct ?? 0, 100) / 10 });
  }).reverse());
}

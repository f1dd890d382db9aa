// A function's page: its callers and callees, and its latency.
import { recommendation, warnings } from "./advice.js";
import { call } from "./api.js";
import { callGraph } from "./callgraph.js";
import { fill, h } from "./dom.js";
import { provenance, shortName, source, visible } from "./format.js";
import { latencyPanel } from "./latency.js";
import { badge, panelHead } from "./parts.js";
import { href, selection } from "./route.js";
import { load } from "./status.js";

/** @param {import("./route.js").Context} context */
export function functionView({ main, params, signal }) {
  const name = params.name ?? "", about = h("span", { class: "muted grow about" }), graph = h("section", { id: "calls", class: "panel" });
  const latency = latencyPanel(params, signal, showGraph);
  fill(main,
    h("div", { class: "heading" }, h("h1", { class: "name", title: visible(name) }, shortName(name)), about, h("a", { href: href("flame", { focus: name }) }, "Flame graph")),
    graph, latency.element);

  function showGraph() {
    load(graph, signal, async () => {
      const reply = await call("GetFunctionContext", { ...selection(params), function: name }, { signal });
      // Only now is it known that there is such a function, and one failure is enough to show.
      if (latency.element.hidden) {
        latency.element.hidden = false;
        latency.showStored();
        if (params.at === "trace") document.getElementById("trace")?.focus();
      }
      fill(about, source(reply.function), (reply.endpoints ?? []).map((endpoint) => badge(visible(endpoint))));
      fill(graph, panelHead("Callers and callees", h("span", { class: "muted grow right" }, provenance(reply))), callGraph(reply), recommendation(reply), warnings(reply));
    });
  }
  latency.element.hidden = true;
  showGraph();
}

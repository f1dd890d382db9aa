// The flame graph's page: what to draw, and fetching more of it on a zoom.
import { warnings } from "./advice.js";
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { flame } from "./flame.js";
import { change, duration, provenance, shortName, visible } from "./format.js";
import { functionLink, omitted, panelHead, table } from "./parts.js";
import { amended, go, href, selection } from "./route.js";
import { empty, failure, load, successive } from "./status.js";

/** @typedef {import("./route.js").Params} Params */

// How many trees a view keeps, so that going back out needs no call.
const keptTrees = 16;
const maxShifts = 5;

/** @param {import("./route.js").Context} context */
export function flameView({ main, params, signal: leaving, follow }) {
  const diff = params.type === "diff", { service, host, type, endpoint, focus } = params;
  const caption = h("span", { id: "caption", class: "muted grow right" }), graph = h("div", { class: "stack" }), problem = h("div");
  const form = controls(params, caption), next = successive(leaving);
  fill(main, form, problem, graph);

  const request = diff ? { service, host, type, endpoint, focus, old: params.old, new: params.new } : { ...selection(params), type, endpoint, focus, idle: Boolean(params.idle) };
  /** @type {Map<string | undefined, api.Tree>} */
  const trees = new Map();
  /** @type {ReturnType<typeof flame> | undefined} */
  let widget;
  /** @type {api.Tree | undefined} */
  let shown;

  /** @param {string | undefined} zoom @param {AbortSignal} signal */
  async function fetchTree(zoom, signal) {
    const reply = await call("GetFlameGraph", { ...request, zoom }, { signal });
    if (trees.set(zoom, reply).size > keptTrees) trees.delete([...trees.keys()].find(Boolean));
    // A zoom must show the same samples, while a watched service goes on gaining them.
    if (!diff && reply.from) Object.assign(request, { since: reply.from, until: reply.to, build: reply.build_id });
    return shown = reply;
  }

  /** @param {string | undefined} zoom */
  function first(zoom) {
    const signal = next();
    load(graph, signal, async () => {
      const [reply, changes] = await Promise.all([fetchTree(zoom, signal), diff && shifts(params, signal)]);
      fill(caption, reply.old ? [h("div", {}, `Before: ${provenance(reply.old)}`), h("div", {}, `After: ${provenance(reply)}`)] : provenance(reply));
      form.querySelector(`#type-${type ?? reply.kind}`)?.setAttribute("aria-current", "true");
      fill(graph, changes, !reply.boxes?.length && h("section", { class: "panel" }, empty("No samples match", "choose another window or fewer filters, or measure the service with `sudo probe attach PID`")));
      if (reply.boxes?.length) widget = flame(graph, { tree: reply, zoom, signal: leaving, onZoom: (id) => go(amended({ zoom: id })), linkTo: (name) => href("function", { name }) });
      graph.append(...warnings(reply));
    });
  }

  follow("zoom", async (zoom) => {
    if (!widget) return first(zoom);
    const signal = next(), known = trees.get(zoom);
    fill(problem);
    delete graph.dataset.refining;
    if (known) return void widget.zoomTo(zoom, shown = known);
    // A tree that was fetched for a zoom has nothing beside the way to it.
    const top = [...trees].find(([, tree]) => tree === shown)?.[0];
    /** @param {string | undefined} id */
    const depth = (id) => (id ? shown?.boxes?.find((box) => box.id === id)?.depth ?? -1 : 0);
    if (depth(zoom) >= depth(top) && !widget.zoomTo(zoom)) return;
    graph.dataset.refining = "";
    try {
      widget.zoomTo(zoom, await fetchTree(zoom, signal));
    } catch (error) {
      if (signal.aborted) return;
      fill(problem, failure(error));
    }
    delete graph.dataset.refining;
  });
  first(params.zoom);
}

/** @param {Params} params @param {HTMLElement} caption */
function controls(params, caption) {
  /** @param {"old" | "new"} name @param {string} title @param {string} usual */
  const side = (name, title, usual) => h("label", {}, title,
    h("input", { id: name, name, value: params[name], placeholder: usual, size: 14, spellcheck: "false", title: "@latest, @prev, @N, build:ID or TIME..TIME, as in 2h..1h" }));
  const [old, now] = [side("old", "Before", "@prev"), side("new", "After", "@latest")];
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    go(amended({ old: old.querySelector("input")?.value, new: now.querySelector("input")?.value }));
  };
  /** @param {string} name @param {string} text */
  const chip = (name, text) => h("a", { class: "chip name", href: amended({ [name]: undefined }), title: "Remove this filter" }, `${text} ×`);
  return h("form", { class: "heading controls", submit },
    h("div", { class: "segments", role: "group", "aria-label": "Type" }, [["wall", "Wall time"], ["cpu", "CPU"], ["diff", "Diff"]].map(([type, title]) =>
      h("a", { id: `type-${type}`, href: amended({ type, zoom: undefined }), "aria-current": type === params.type && "true" }, title))),
    params.endpoint && chip("endpoint", visible(params.endpoint)), params.focus && chip("focus", shortName(params.focus)),
    params.type === "diff" ? [old, now, h("button", {}, "Compare")] :
      params.type !== "cpu" && !params.endpoint && !params.focus && h("label", {},
        h("input", { id: "idle", type: "checkbox", checked: Boolean(params.idle), change: () => go(amended({ idle: params.idle ? undefined : "1", zoom: undefined })) }), "Idle goroutines"),
    caption);
}

/** The graph colours every change, and this lists those beyond the noise. @param {Params} params @param {AbortSignal} signal */
async function shifts(params, signal) {
  const reply = await call("CompareMeasurements", { service: params.service, host: params.host, old: params.old, new: params.new }, { signal });
  const rows = [...reply.regressions ?? [], ...reply.improvements ?? []].filter((s) => !s.inherited && (!params.endpoint || s.per === params.endpoint));
  return h("section", { id: "shifts", class: "panel" },
    rows.length === 0 ? panelHead("No function changed by more than the noise") :
      table(["Changed by more than the noise", "By:num", "Before:num wide", "After:num wide", "For each:wide"], rows.slice(0, maxShifts).map((s) => [
        functionLink(s.function_name), [h("b", { class: s.added_ms > 0 ? "bad" : "good" }, change(s.added_ms)), s.margin_ms != null && h("span", { class: "muted" }, ` ±${duration(s.margin_ms)}`)],
        duration(s.old_ms), duration(s.new_ms), shortName(s.per),
      ])),
    omitted(Math.max(rows.length - maxShifts, 0)));
}

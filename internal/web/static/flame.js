// The flame graph of the page and of the HTML export. d3-flame-graph draws what
// flametree.js chooses; zooming and searching are done here, over the whole tree.
import { fill, h, onResize } from "./dom.js";
import { below, link, visiblePart, wantsDetail } from "./flametree.js";
import { change, dotted, duration, percent, plural, source } from "./format.js";
import { flamegraph, select } from "./vendor/flamegraph.js";

/** @typedef {import("./flametree.js").Box} Box */
/** @typedef {import("./flametree.js").Drawn} Drawn */

const rowHeight = 20;
// A change takes a stronger colour at each of these parts of the zoomed box's time.
const changeSteps = [0.01, 0.04, 0.15];

/**
 * Adds a flame graph to parent, which must be on the page. It zooms only through
 * zoomTo, so that the URL leads: onZoom is told the ID that the user chose.
 * @param {HTMLElement} parent
 * @param {{tree: api.Tree, zoom?: string, onZoom: (id: string) => void, linkTo?: (name: string) => string, signal?: AbortSignal}} options
 */
export function flame(parent, { tree, zoom, onZoom, linkTo, signal }) {
  let boxes = link(tree), zoomed = boxes.find((box) => box.id === zoom) ?? boxes[0], selected = zoomed;
  /** @type {Map<string, {element: Element, node: Drawn}>} */
  const drawn = new Map();
  const differential = boxes[0].old_ns !== undefined, hasOwn = boxes.some((box) => box.symbol.own);

  const find = h("input", { id: "find", type: "search", placeholder: "Highlight", "aria-label": "Highlight functions", spellcheck: "false", input: highlight });
  const matched = h("span", { id: "matched", class: "muted", role: "status" });
  const reset = h("button", { id: "reset", click: () => { canvas.focus(); onZoom(""); } }, "Reset zoom");
  const details = h("div", { id: "details", class: "flame-details", "aria-live": "polite" });
  const canvas = h("div", {
    id: "flame", class: "flame", tabindex: 0, role: "application", "aria-label": "Flame graph", "aria-describedby": "flame-keys", keydown: onKey,
    mouseover: (/** @type {Event} */ event) => describe(nodeAt(event.target)?.box ?? selected), mouseleave: () => describe(selected),
  });
  // Capturing keeps the click from the library, which would lay the old boxes out again.
  canvas.addEventListener("click", (event) => {
    event.stopPropagation();
    const box = nodeAt(event.target)?.box;
    if (box) choose(box);
  }, true);
  const keys = differential ? [["up", "slower"], ["down", "faster"], ["same", "within 1%"]] : tree.kind === "wall" ? [["run", "mostly on CPU"], ["wait", "mostly waiting"], ["reason", "why it waits"]] : [];
  parent.append(h("section", { class: "panel" },
    h("div", { class: "panel-head" }, find, reset, matched, h("span", { class: "grow" }), keys.map(([kind, text]) => h("span", { class: `key ${kind}` }, text)),
      hasOwn && h("span", { class: "key faint" }, "libraries are fainter")),
    details, canvas,
    h("p", { id: "flame-keys", class: "flame-keys muted" }, dotted("Arrows move", "Enter or a click zooms", "Escape resets", linkTo && "O opens the function"))));

  /** @param {EventTarget | null} target @returns {Drawn | undefined} */
  function nodeAt(target) {
    const element = target instanceof Element && target.closest("g");
    return element ? /** @type {{data: Drawn}} */ (select(element).datum()).data : undefined;
  }

  /** @param {Box} box */
  function choose(box) {
    const target = box.symbol.kind === "omitted" && box.parent || box;
    onZoom(target.parent ? target.id : "");
  }

  /** @param {number} old @param {number} now */
  function changeBetween(old, now) {
    if (old === 0) return "not sampled before";
    if (now === 0) return "no longer sampled";
    return `${change((now - old) / 1e6)} (${now < old ? "−" : "+"}${percent(100 * Math.abs(now / old - 1))}) from ${duration(old / 1e6)}`;
  }

  /** @param {Box} box */
  function figures({ ns, old_ns: old, waiting_ns: waiting, samples, parent: caller, symbol }) {
    return dotted(duration(ns / 1e6) + (caller ? "" : tree.kind === "wall" ? " of wall time, summed over goroutines" : " of CPU time"),
      old !== undefined && (tree.earlier ? changeBetween(ns, old) : changeBetween(old, ns)),
      caller && `${percent(100 * ns / boxes[0].ns)} of all`, caller && `${percent(100 * ns / caller.ns)} of its caller`,
      tree.kind === "wall" && symbol.kind !== "reason" && `${percent(100 * waiting / ns)} waiting`, plural(samples, "sample"));
  }

  /** @param {Box} box */
  const pageOf = ({ symbol }) => (symbol.kind === "function" && !symbol.name.startsWith("[") ? linkTo?.(symbol.name) : undefined);

  /** @param {Box} box */
  function describe(box) {
    const href = pageOf(box);
    fill(details, h("div", {}, h(href ? "a" : "strong", { class: "name", href }, box.symbol.name), h("span", { class: "muted" }, source(box.symbol))), h("div", {}, figures(box)));
  }

  /** @param {Box} box */
  function colourOf(box) {
    const { kind } = box.symbol;
    if (kind === "omitted" || kind === "root") return kind;
    if (box.old_ns !== undefined) {
      const added = (box.ns - box.old_ns) * (tree.earlier ? -1 : 1), step = changeSteps.filter((part) => Math.abs(added) >= part * Math.max(zoomed.ns, box.ns)).length;
      return step === 0 ? "same" : `${added > 0 ? "up" : "down"} shade${step}`;
    }
    return kind === "reason" ? kind : box.waiting_ns > box.ns / 2 ? "wait" : "run";
  }

  function draw() {
    const width = Math.max(canvas.clientWidth, 1);
    const chart = /** @type {typeof flamegraph<Drawn>} */ (flamegraph)().width(width).cellHeight(rowHeight).inverted(true).transitionDuration(0)
      .label(({ data }) => `${data.box.symbol.name}\n${figures(data.box)}`);
    select(fill(canvas)).datum(visiblePart(zoomed, width)).call(chart);
    drawn.clear();
    for (const element of canvas.querySelectorAll("g")) {
      const node = /** @type {Drawn} */ (nodeAt(element));
      element.setAttribute("class", `${colourOf(node.box)}${node.box.depth < zoomed.depth ? " above" : ""}`);
      element.classList.toggle("library", hasOwn && node.box.symbol.kind === "function" && !node.box.symbol.own);
      // The library sets these a frame later, which would flicker.
      element.querySelector("rect")?.setAttribute("width", element.getAttribute("width") ?? "0");
      element.querySelector("div")?.append(node.name);
      drawn.set(node.box.id, { element, node });
    }
    reset.disabled = !zoomed.parent;
    highlight();
    mark(drawn.get(selected.id)?.node.box ?? zoomed);
  }

  /** @param {Box} box */
  function mark(box) {
    drawn.get(selected.id)?.element.classList.remove("selected");
    drawn.get(box.id)?.element.classList.add("selected");
    describe(selected = box);
  }

  function highlight() {
    const text = find.value.trim().toLowerCase();
    /** @param {Box} box */
    const matches = ({ symbol }) => text !== "" && (symbol.kind === "function" || symbol.kind === "reason") && symbol.name.toLowerCase().includes(text);
    for (const { element, node } of drawn.values()) element.classList.toggle("match", matches(node.box));
    canvas.classList.toggle("finding", text !== "");
    // A match below another counts once, and one among the callees that were cut cannot be seen.
    const outermost = text ? below(zoomed, (box) => !matches(box)) : [], ns = outermost.filter(matches).reduce((sum, box) => sum + box.ns, 0);
    const partial = outermost.some((box) => box.symbol.kind === "omitted");
    fill(matched, text && (ns > 0 ? `${partial ? "At least " : ""}${percent(100 * ns / zoomed.ns)} of this view` : partial ? "No match in the frames that were loaded" : "No match"));
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const node = drawn.get(selected.id)?.node, href = pageOf(selected);
    if (!node || event.altKey || event.ctrlKey || event.metaKey) return;
    // The library draws level by level, from the left.
    const row = [...drawn.values()].map((d) => d.node).filter((other) => other.box.depth === node.box.depth), at = row.indexOf(node);
    const moves = { ArrowUp: node.parent, ArrowDown: node.children[0], ArrowLeft: row[at - 1], ArrowRight: row[at + 1] };
    if (Object.hasOwn(moves, event.key)) {
      mark((moves[/** @type {keyof moves} */ (event.key)] ?? node).box);
      drawn.get(selected.id)?.element.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter") choose(selected);
    else if (event.key === "Escape") onZoom("");
    else if (event.key.toLowerCase() === "o" && href) location.hash = href;
    else return;
    event.preventDefault();
  }

  draw();
  onResize(canvas, signal, draw);
  return {
    /** Zooms, in another tree if one is given. It reports whether the server could show more. @param {string | undefined} id @param {api.Tree} [other] */
    zoomTo(id, other) {
      if (other?.boxes?.length) boxes = link(other);
      const found = id ? boxes.find((box) => box.id === id) : boxes[0];
      zoomed = found ?? boxes[0];
      if (id !== zoom) selected = zoomed;
      zoom = id;
      draw();
      return !found || wantsDetail(zoomed, canvas.clientWidth);
    },
  };
}

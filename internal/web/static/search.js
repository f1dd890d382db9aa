// Search as you type: the box in the header, and the view of its results.
import { warnings } from "./advice.js";
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { shortSource, source, visible } from "./format.js";
import { functionLink, omitted } from "./parts.js";
import { current, go, href, selection } from "./route.js";
import { empty, load, successive } from "./status.js";

// A search waits for a pause in typing. The spacing keeps any typist under the daemon's 100 a minute.
const pauseMs = 200, spacingMs = 650;
let lastSearch = -Infinity;

const results = () => [...document.querySelectorAll(/** @type {"a"} */ (".results a"))];

export function searchBox() {
  const element = h("input", {
    id: "search", type: "search", placeholder: "Search functions  /", "aria-label": "Search functions", autocomplete: "off", spellcheck: "false", maxlength: 200,
    input: () => {
      const link = href("search", { q: element.value });
      if (current().view === "search") location.replace(link);
      else go(link);
    },
    keydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "ArrowDown" && event.key !== "Enter") return;
      event.preventDefault();
      results()[0]?.focus();
    },
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    element.focus();
    element.select();
  });
  const update = () => {
    const { view, params } = current(), query = view === "search" && params.q || "";
    if (element.value !== query) element.value = query;
  };
  return { element, update };
}

/** @param {KeyboardEvent} event */
function step(event) {
  if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
  event.preventDefault();
  const links = results(), next = links.findIndex((link) => link === event.target) + (event.key === "ArrowDown" ? 1 : -1);
  (next < 0 ? document.getElementById("search") : links[next])?.focus();
}

/** @param {import("./route.js").Context} context */
export function searchView({ main, params, signal: leaving, follow }) {
  const list = h("section", { class: "panel", keydown: step }), summary = h("span", { class: "muted", role: "status" }), next = successive(leaving);
  fill(main, h("div", { class: "heading" }, h("h1", {}, "Search"), summary), list);

  /** @param {string | undefined} query */
  function search(query) {
    const signal = next();
    if (!query?.trim()) {
      fill(summary);
      fill(list, empty("Find a function by words", "type a name, a route, a log message or what it does")).ariaBusy = null;
      return;
    }
    load(list, signal, async () => {
      await new Promise((resume) => setTimeout(resume, Math.max(pauseMs, lastSearch + spacingMs - performance.now())));
      signal.throwIfAborted();
      lastSearch = performance.now();
      const reply = await call("SearchFunctions", { ...selection(params), query }, { signal });
      const found = reply.results ?? [], focused = list.contains(document.activeElement);
      fill(summary, `${found.length} for “${visible(query)}”`);
      fill(list, found.length === 0 ? empty("No function matches", "try fewer words, or other ones") :
        h("ol", { class: "results" }, found.map((r) => h("li", {},
          functionLink(r.function_name), h("span", { class: "muted source", title: source(r) }, shortSource(r)), h("span", { class: "muted reason" }, visible(r.reason))))),
      omitted(reply.omitted), warnings(reply));
      if (focused) results()[0]?.focus();
    });
  }
  follow("q", search);
  search(params.q);
}

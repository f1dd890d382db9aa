// Zoom, search, tooltips and keys for a flame graph. Names come from the
// profiled program, so they are only ever compared or set as textContent.
"use strict";
(() => {
  const LABEL_PADDING = 8; // pixels
  const MIN_LABEL = 3; // characters
  const QUALIFIER = /^[^.[]+\.(\(.*?\)\.)?/;
  const THIN = 3; // pixels; an outline would hide a narrower box
  const GAP = 8; // pixels between a tooltip and its box or the window's edge

  const byId = (id) => document.getElementById(id);
  const graph = byId("graph");
  const search = byId("search");
  const reset = byId("reset");
  const tooltip = byId("tooltip");

  const boxOf = new Map();
  const boxes = readBoxes();
  const root = boxes[0];
  const incomplete = graph.querySelector(".omitted") !== null;
  const charWidth = root.text.getComputedTextLength() / root.label.length || 7.25;
  let zoomed = root;
  let current = root; // the box that Tab reaches

  // The document lists each box after its parent.
  function readBoxes() {
    const path = [];
    return Array.from(graph.children).map((element) => {
      const { name, label, depth, start, nanos } = element.dataset;
      const box = {
        element,
        label,
        searchable: depth > 0 && !element.classList.contains("omitted") ? `${name}\n${label}`.toLowerCase() : "",
        start: Number(start),
        nanos: Number(nanos),
        details: element.querySelector("title").textContent,
        text: element.querySelector("text"),
        parent: path[depth - 1],
        children: [],
      };
      path[depth] = box;
      box.parent?.children.push(box);
      boxOf.set(element, box);
      element.setAttribute("role", "treeitem");
      element.setAttribute("aria-level", Number(depth) + 1);
      element.setAttribute("aria-label", box.details);
      return box;
    });
  }

  // Follows fitLabel in flame.go.
  function fit(label, pixels) {
    const room = Math.floor((pixels - LABEL_PADDING) / charWidth);
    if (room < MIN_LABEL) return "";
    if (label.length <= room) return label;
    const bare = Array.from(label.replace(QUALIFIER, ""));
    return bare.length <= room ? bare.join("") : bare.slice(0, room - 1).join("") + "…";
  }

  function draw() {
    const pixels = graph.width.baseVal.value;
    const ancestors = new Set();
    for (let box = zoomed.parent; box; box = box.parent) ancestors.add(box);
    for (const box of boxes) {
      const above = ancestors.has(box);
      box.inside = box === zoomed || Boolean(box.parent?.inside);
      box.shown = above || box.inside;
      box.element.setAttribute("display", box.shown ? "inline" : "none");
      if (!box.shown) continue;
      const left = above ? 0 : (box.start - zoomed.start) / zoomed.nanos;
      const share = above ? 1 : box.nanos / zoomed.nanos;
      box.element.setAttribute("x", `${100 * left}%`);
      box.element.setAttribute("width", `${100 * share}%`);
      box.element.classList.toggle("ancestor", above);
      box.element.classList.toggle("thin", share * pixels < THIN);
      box.text.textContent = fit(box.label, share * pixels);
    }
  }

  function percent(part, whole) {
    const value = (100 * part) / whole;
    if (value < 0.1) return "<0.1%";
    return part < whole && value > 99.9 ? ">99.9%" : `${Number(value.toFixed(1))}%`;
  }

  // Time under a match counts once, however many matches lie below it.
  function highlight() {
    const query = search.value.trim().toLowerCase();
    let nanos = 0;
    for (const box of boxes) {
      const match = query !== "" && box.searchable.includes(query);
      const counted = Boolean(box.parent?.counted);
      if (match && !counted) nanos += box.nanos;
      box.counted = match || counted;
      box.element.classList.toggle("match", match);
    }
    let verdict = incomplete ? "No match among the frames drawn" : "No match";
    if (nanos > 0) {
      verdict = `${percent(nanos, root.nanos)} of total matched${incomplete ? " among the frames drawn" : ""}`;
    }
    byId("matched").textContent = query === "" ? "" : verdict;
    reset.disabled = zoomed === root && search.value === "";
  }

  function zoom(box) {
    zoomed = box;
    setCurrent(box);
    tooltip.hidden = true;
    draw();
    highlight();
  }

  function resetAll() {
    search.value = "";
    zoom(root);
  }

  function setCurrent(box) {
    current.element.removeAttribute("tabindex");
    current = box;
    box.element.setAttribute("tabindex", "0");
  }

  function focusBox(box) {
    setCurrent(box);
    box.element.focus();
    showTooltip(box);
  }

  // The tooltip goes under its box, or over it at the bottom of the view.
  function showTooltip(box, pointerX) {
    tooltip.hidden = !box;
    if (!box) return;
    box.element.querySelector("title")?.remove(); // or the browser would show its own too
    tooltip.replaceChildren(...box.details.split("\n").map((line) => {
      const row = document.createElementNS(tooltip.namespaceURI, "div");
      row.textContent = line;
      return row;
    }));
    const page = byId("overlay").getBoundingClientRect();
    const at = box.element.querySelector("rect").getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const left = Math.min((pointerX ?? at.left) - page.left, page.width - width - GAP);
    const fitsBelow = at.bottom + GAP + height <= Math.min(page.bottom, window.innerHeight);
    tooltip.style.left = `${Math.max(left, GAP)}px`;
    tooltip.style.top = `${(fitsBelow ? at.bottom + GAP : at.top - GAP - height) - page.top}px`;
  }

  function neighbour(box, step) {
    const row = boxes.filter((b) => b.shown && b.element.dataset.depth === box.element.dataset.depth);
    return row[row.indexOf(box) + step];
  }

  const moves = new Map([
    ["ArrowUp", (box) => box.parent],
    ["ArrowDown", (box) => box.children.find((child) => child.shown)],
    ["ArrowLeft", (box) => neighbour(box, -1)],
    ["ArrowRight", (box) => neighbour(box, 1)],
  ]);

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape") {
      resetAll();
      focusBox(root);
    } else if (event.target === search) {
      return;
    } else if (event.key === "/") {
      search.select();
      search.focus();
    } else if (moves.has(event.key)) {
      focusBox(moves.get(event.key)(current) ?? current);
    } else if ((event.key === "Enter" || event.key === " ") && event.target === current.element) {
      zoom(current);
    } else {
      return;
    }
    event.preventDefault();
  }

  const boxAt = (event) => boxOf.get(event.target.closest("svg"));
  graph.addEventListener("click", (event) => boxAt(event) && zoom(boxAt(event)));
  graph.addEventListener("mousemove", (event) => showTooltip(boxAt(event), event.clientX));
  graph.addEventListener("mouseleave", () => showTooltip(null));
  search.addEventListener("input", highlight);
  search.addEventListener("focus", () => showTooltip(null));
  reset.addEventListener("click", resetAll);
  document.addEventListener("keydown", onKey);
  window.addEventListener("resize", draw);

  byId("controls").removeAttribute("display");
  zoom(root);
})();

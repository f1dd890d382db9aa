// A call tree, and the part of it that is wide enough to draw. It touches no element.

/** @typedef {Omit<api.TreeBox, "symbol"> & {symbol: api.TreeSymbol, parent?: Box, children: Box[]}} Box */
/** A box as d3-flame-graph takes it. @typedef {{name: string, value: number, children: Drawn[], box: Box, parent?: Drawn}} Drawn */

// Each box costs the browser four elements, so a crowded graph leaves out wider ones too.
const minPixels = 2, maxDrawn = 1200;
const charWidth = 7.3, labelPadding = 8;

/** Links a tree's boxes. The first is the root. @param {api.Tree} tree */
export function link(tree) {
  /** @type {Box[]} */
  const path = [];
  const symbols = tree.symbols ?? [];
  return (tree.boxes ?? []).map((flat) => {
    /** @type {Box} */
    const box = { ...flat, symbol: symbols[flat.symbol], parent: path[flat.depth - 1], children: [] };
    box.parent?.children.push(box);
    return path[flat.depth] = box;
  });
}

/** Lists a box and what lies below it, but not below those that enter refuses. @param {Box} top @param {(box: Box) => boolean} enter */
export function below(top, enter) {
  const boxes = [top];
  for (const box of boxes) if (enter(box)) for (const child of box.children) boxes.push(child);
  return boxes;
}

/** Reports whether the server cut something that would show at this zoom. @param {Box} zoomed @param {number} width */
export function wantsDetail(zoomed, width) {
  /** @param {Box} box */
  const shows = (box) => box.ns * width >= 4 * minPixels * zoomed.ns;
  return below(zoomed, shows).some((box) => box.symbol.kind === "omitted" && shows(box));
}

/** Returns what to draw: the way to the zoomed box, and what is wide enough below it. @param {Box} zoomed @param {number} width */
export function visiblePart(zoomed, width) {
  let least = minPixels * zoomed.ns / width;
  const widths = below(zoomed, (box) => box.ns >= least).map((box) => box.ns).sort((a, b) => b - a);
  // The zoomed box shows even at the head of a very long chain of its own width.
  if (widths.length > maxDrawn) least = Math.max(least, Math.min(widths[maxDrawn] * (1 + 1e-9), zoomed.ns));

  /** @param {Box} box @param {number} value @param {Drawn[]} children */
  const drawn = (box, value, children) => {
    /** @type {Drawn} */
    const node = { name: fit(box.symbol, value * width / zoomed.ns), value, children, box };
    for (const child of children) child.parent = node;
    return node;
  };
  /** @param {Box} box @returns {Drawn} */
  const grow = (box) => {
    const wide = box.children.filter((child) => child.ns >= least && child.symbol.kind !== "omitted");
    // Left blank, the rest would read as the parent's own time.
    const rest = merged(box, box.children.filter((child) => child.ns < least || child.symbol.kind === "omitted"));
    return drawn(box, box.ns, [...wide.map(grow), ...(rest.ns * width >= minPixels * zoomed.ns ? [drawn(rest, rest.ns, [])] : [])]);
  };
  let top = grow(zoomed);
  for (let box = zoomed.parent; box; box = box.parent) top = drawn(box, zoomed.ns, [top]);
  return top;
}

/** @param {Box} parent @param {Box[]} boxes @returns {Box} */
function merged(parent, boxes) {
  /** @param {"ns" | "waiting_ns" | "samples"} field */
  const sum = (field) => boxes.reduce((total, box) => total + box[field], 0);
  return {
    id: `${parent.id}+`, depth: parent.depth + 1, parent, children: [], ns: sum("ns"), waiting_ns: sum("waiting_ns"), samples: sum("samples"),
    symbol: { kind: "omitted", name: "narrower callees", label: "…" },
  };
}

/** The qualifier goes first, because "main.…" says less than "valid…". @param {api.TreeSymbol} symbol @param {number} pixels */
function fit({ label }, pixels) {
  return (label.length * charWidth + labelPadding <= pixels ? label : label.replace(/^[^.[]+\.(\(.*?\)\.)?(?=.)/, "")) || " ";
}

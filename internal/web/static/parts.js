// Small pieces that several views show.
import { h } from "./dom.js";
import { count, shortName, visible } from "./format.js";
import { href } from "./route.js";

/** @typedef {import("./dom.js").Child} Child */

/** A name in brackets stands for code that is no function. @param {string} name @param {string} [service] */
export function functionLink(name, service) {
  if (name.startsWith("[")) return h("span", { class: "name" }, visible(name));
  return h("a", { class: "name", href: href("function", { ...(service && { service }), name }), title: visible(name) }, shortName(name));
}

/** @param {Child | Child[]} title @param {...(Child | Child[])} beside */
export const panelHead = (title, ...beside) => h("div", { class: "panel-head" }, h("h2", {}, title), ...beside);

/** @param {string} text @param {string} [kind] */
export const badge = (text, kind = "") => h("span", { class: `badge ${kind}` }, text);

/** @param {number | undefined} n */
export const omitted = (n) => (n ? h("p", { class: "more" }, `${n} more not shown`) : null);

/**
 * Each column is a title and, after a colon, its classes: "num" aligns figures, and "wide" hides it in a narrow window.
 * @param {string[]} columns @param {(Child | Child[])[][]} rows
 */
export function table(columns, rows) {
  const parsed = columns.map((column) => column.split(":"));
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, parsed.map(([title, kind]) => h("th", { class: kind, scope: "col" }, title)))),
    h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell, i) => h("td", { class: parsed[i][1] }, cell)))))));
}

/** Draws a share, with waiting apart from CPU where that is known. @param {Figure} pct @param {Figure} [cpuPct] */
export function shareBar(pct, cpuPct) {
  if (pct == null) return null;
  /** @param {string} kind @param {number} part */
  const piece = (kind, part) => {
    const element = h("i", { class: kind });
    element.style.width = `${Math.min(pct, 100) * part / 100}%`;
    return element;
  };
  return h("span", { class: "bar", "aria-hidden": "true" }, cpuPct == null ? piece("plain", 100) : [piece("cpu", cpuPct), piece("wait", 100 - cpuPct)]);
}

/** Gives a rate of requests, and marks an estimate with its margin. @param {api.Performance} of */
export const perMinute = ({ calls_per_minute: n, calls_per_minute_margin: margin }) =>
  (n && margin != null ? `~${count(n)} ±${Math.ceil(100 * margin / n)}%` : count(n));

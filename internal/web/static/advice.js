// Messages in the page's words. A step that the page can take becomes a link to it.
// Only a message's typed parts do so, never its text, which a target may have chosen.
import { h } from "./dom.js";
import { shortName, visible } from "./format.js";
import { href } from "./route.js";

/** @typedef {import("./dom.js").Child} Child */

/** The page's words for the options that it offers. @type {Partial<Record<advice.Term, string>>} */
const terms = {
  service: "the service menu", host: "the host menu", since: "window of time", focus: "the filter on a function",
  trace_caller: "trace a caller", trace_one: "trace one of these", privileges: "start probe with sudo",
};

export const searchButton = () => h("button", { class: "link", click: () => document.getElementById("search")?.focus() }, "the search");

export const servicesLink = () => h("a", { href: href("services") }, "the list of services");

/** Returns the link or button that takes a step, if the page has one. @param {advice.Step} step */
function control({ operation, arguments: a }) {
  const service = a.service ?? a.target, traced = a.functions?.[0];
  /** @param {string} text @param {string} view @param {import("./route.js").Params} params */
  const link = (text, view, params) => h("a", { href: href(view, { ...(service && { service }), ...params }) }, text);
  switch (/** @type {keyof Replies} */ (operation)) {
    case "GetFunctionContext":
      return link(`the page of ${shortName(a.function ?? "")}`, "function", { name: a.function });
    case "TraceFunctions":
      // This leads to the button and does not press it, so that no URL can place a probe.
      return traced && !a.capture_args ? link(`a live trace of ${shortName(traced)}`, "function", { name: traced, at: "trace" }) : undefined;
    case "ExportProfile":
      return a.format === "svg" ? link("the flame graph", "flame", { type: a.type, focus: a.focus }) : undefined;
    case "SearchFunctions":
      return searchButton();
    case "ListServices":
      return servicesLink();
    default:
      return undefined;
  }
}

/** @param {string} words */
const lines = (words) => words.split("\n").map(visible).join("\n");

/** Sets `quoted code` apart. @param {string} words */
const withCode = (words) => lines(words).split(/`([^`]+)`/).map((piece, i) => (i % 2 ? h("code", {}, piece) : piece));

/** @param {advice.Part} part @returns {boolean} */
const offered = ({ step, term }) => Boolean(step ? control(step) : !term || terms[term]);

/** What the page does not offer is shown as the command line says it. @param {advice.Part} part @returns {Child[]} */
function render({ words, step, term, optional }) {
  if (optional) return optional.every(offered) ? optional.flatMap(render) : [];
  if (step) return [control(step) ?? h("code", {}, visible(words.slice(1, -1)))];
  return withCode(term ? terms[term] ?? words.replace(/(?<!`.*)--[\w-]+/, "`$&`") : words);
}

/** Shows a message as a sentence. @param {string | advice.Part[]} message */
export function prose(message) {
  const pieces = (typeof message === "string" ? [{ words: message }] : message).flatMap(render).filter(Boolean);
  if (typeof pieces[0] === "string") pieces[0] = pieces[0].replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
  const last = pieces.at(-1);
  return typeof last === "string" && /[.?!]$/.test(last) ? pieces : [...pieces, "."];
}

/** Shows one of a reply's messages, by its parts if the reply has those. @param {api.Notes} reply @param {string} message */
export const said = (reply, message) => prose(reply.advice?.find((parts) => parts.map((part) => part.words).join("") === message) ?? message);

/** @param {api.Notes & {recommendation: string}} reply */
export const recommendation = (reply) => reply.recommendation !== "" && h("p", { class: "advice" }, said(reply, reply.recommendation));

/** @param {api.Notes} reply */
export const warnings = (reply) => [...new Set(reply.warnings)].map((warning) => h("p", { class: "note" }, said(reply, warning)));

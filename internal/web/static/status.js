// What a part of the page shows while it loads, when it is empty, and when it fails.
import { Failure } from "./api.js";
import { fill, h } from "./dom.js";
import { visible } from "./format.js";

/** Sets a message's `commands` apart, and makes it a sentence. @param {string} message */
export function prose(message) {
  const text = message.split("\n").map(visible).join("\n").replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
  return (/[.?!]$/.test(text) ? text : `${text}.`).split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

/** @param {string} title @param {string} advice */
export const empty = (title, advice) => h("div", { class: "state" }, h("strong", {}, title), h("p", {}, prose(advice)));

/** @param {string} text */
export const loading = (text) => h("div", { class: "state loading", role: "status" }, text);

/** @param {Notes} reply */
export const warnings = (reply) => [...new Set(reply.warnings)].map((warning) => h("p", { class: "note" }, prose(warning)));

/** @type {Record<number, string>} */
const titles = { 0: "probe does not answer", 403: "Not allowed", 429: "Too many requests for now", 503: "The daemon is stopping" };

/** @param {unknown} error @param {() => void} [retry] */
export function failure(error, retry) {
  if (!(error instanceof Failure)) reportError(error);
  const status = error instanceof Failure ? error.status : 500;
  return h("div", { class: "state failure", role: "alert" },
    h("strong", {}, titles[status] ?? "That did not work"),
    h("p", {}, prose(error instanceof Error ? error.message : String(error))),
    retry && status !== 400 && status !== 403 && h("button", { click: retry }, "Try again"));
}

/**
 * Runs work, which fills an element. What the element held stays, dimmed, until
 * then. A call that met a limit is made again once that has passed.
 * @param {HTMLElement} element @param {AbortSignal} signal @param {() => Promise<unknown>} work
 */
export async function load(element, signal, work) {
  if (signal.aborted) return;
  if (!element.firstChild || element.querySelector(":scope > .state")) fill(element, loading("Loading…"));
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Failure && error.status === 429) {
      fill(element, empty("One moment", `${error.message.replace(/;.*/s, "")}. This will be tried again in ${error.retryAfter} s`));
      setTimeout(() => load(element, signal, work), 1000 * error.retryAfter);
    } else {
      fill(element, failure(error, () => load(element, signal, work)));
    }
  }
  element.ariaBusy = null;
}

/** Returns a source of signals, each of which ends the one before it. @param {AbortSignal} parent */
export function successive(parent) {
  let last = new AbortController();
  return () => {
    last.abort();
    last = new AbortController();
    return AbortSignal.any([parent, last.signal]);
  };
}

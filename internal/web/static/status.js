// What a part of the page shows while it loads, when it is empty, and when it fails.
import { prose, searchButton, servicesLink } from "./advice.js";
import { Failure } from "./api.js";
import { fill, h } from "./dom.js";

/** @param {string} title @param {string} hint */
export const empty = (title, hint) => h("div", { class: "state" }, h("strong", {}, title), h("p", {}, prose(hint)));

/** @param {string} text */
export const loading = (text) => h("div", { class: "state loading", role: "status" }, text);

/**
 * How each kind of failure is shown. A remedy says where to go on, and a final one would only fail again.
 * @type {Partial<Record<Failure["code"], {title?: string, remedy?: () => import("./dom.js").Child[], final?: boolean}>>}
 */
const kinds = {
  unreachable: { title: "probe does not answer" },
  invalid: { final: true },
  denied: { title: "Not allowed", final: true },
  limited: { title: "Too many requests for now" },
  empty_store: { title: "Nothing is stored yet" },
  unknown_function: { title: "There is no such function", remedy: () => ["Find it by words with ", searchButton(), "."] },
  unknown_service: { title: "There is no such service", remedy: () => ["Choose one from ", servicesLink(), "."] },
  unknown_process: { title: "There is no such process" },
};

/** @param {unknown} error @param {() => void} [retry] */
export function failure(error, retry) {
  if (!(error instanceof Failure)) reportError(error);
  const { code, parts, message } = error instanceof Failure ? error : new Failure({ error: error instanceof Error ? error.message : String(error) });
  const { title = "That did not work", remedy, final } = kinds[code] ?? {};
  return h("div", { class: "state failure", role: "alert" },
    h("strong", {}, title), h("p", {}, prose(parts ?? message)), remedy && h("p", {}, remedy()),
    retry && !final && h("button", { click: retry }, "Try again"));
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
    if (error instanceof Failure && error.code === "limited") {
      fill(element, empty(`This will be tried again in ${error.retryAfter} s`, error.message));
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

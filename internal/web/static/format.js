// Figures and names as people read them.
//
// digits, duration, percent, margin, shortName and spent repeat rules of internal/present,
// because the page also applies them to what it works out itself or reads from its URL.
// Both are tested against internal/present/testdata/cases.json.

/** What stands for a figure that was not measured. */
export const absent = "–";

/** @param {number} n */
export const digits = (n) => String(n >= 100 ? Math.round(n) : Number(n.toPrecision(3)));

/** @param {Figure} ms @returns {string} */
export function duration(ms) {
  if (ms == null) return absent;
  if (ms < 0) return `−${duration(-ms)}`;
  if (ms >= 3600e3) return `${digits(ms / 3600e3)} h`;
  if (ms >= 600e3) return `${digits(ms / 60e3)} min`;
  if (ms >= 999.5) return `${digits(ms / 1e3)} s`;
  return ms >= 0.9995 || ms === 0 ? `${digits(ms)} ms` : `${digits(ms * 1e3)} µs`;
}

/** @param {number} ms */
export const change = (ms) => (ms > 0 ? "+" : "") + duration(ms);

/** Never rounds a part to nothing or to the whole. @param {Figure} pct */
export function percent(pct) {
  if (pct == null) return absent;
  if (pct > 0 && pct < 0.1) return "<0.1%";
  if (pct > 99.9 && pct < 100) return ">99.9%";
  return `${Number(pct.toFixed(1))}%`;
}

/** Rounds a margin up, so that it never claims more precision than there is. @param {number} pct */
export const margin = (pct) => digits(Math.ceil(10 * pct) / 10);

/** @param {Figure} fraction */
export const rate = (fraction) => percent(fraction == null ? null : 100 * fraction);

/** @param {Figure} n */
export const count = (n) => (n == null ? absent : n >= 100 ? Math.round(n).toLocaleString("en") : digits(n));

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Local time, as 2026-01-02 15:04:05. @param {string | number} time */
export function moment(time) {
  const t = new Date(time);
  return new Date(t.getTime() - t.getTimezoneOffset() * 60e3).toISOString().slice(0, 19).replace("T", " ");
}

/** @param {{from?: string, to?: string}} period */
export function span({ from, to }) {
  if (!from || !to) return "";
  const [start, end] = [moment(from), moment(to)];
  return `${start} to ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end}`;
}

/** @param {api.Period} period */
export const provenance = (period) => dotted(span(period), `build\u00a0${period.build_id.slice(0, 12)}`);

/** @param {...(string | false | null | undefined)} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {{file_path?: string, line_number?: number}} place */
export const source = (place) => visible((place.file_path ?? "") + (place.file_path && place.line_number ? `:${place.line_number}` : ""));

/** The last directory is enough to tell files apart. @param {api.Place} place */
export const shortSource = (place) => source(place).split("/").slice(-2).join("/");

/** Replaces what could end a line, or reorder the text around it. @param {string} text */
export const visible = (text) => text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, "\ufffd");

// This bounds the time that a hostile name takes.
const maxIdentifier = 256;

/** Writes [...] for a generic function's type arguments, as probe's text does. @param {string} name */
function abbreviate(name) {
  let short = "", bracketed = "", depth = 0;
  // A struct's tag is quoted, and can hold any bracket.
  for (const [token] of name.matchAll(/"(?:\\.|[^"\\])*"|[^]/g)) {
    if (token === "[") depth++;
    if (depth === 0) short += token;
    else bracketed += token;
    if (token !== "]" || depth === 0) continue;
    depth--;
    if (depth > 0) continue;
    const typeArguments = /\.(\(\*?)?[\p{L}\p{N}_]+$/u.test(short.slice(-maxIdentifier)) && /go\.shape\.|[{/]/.test(bracketed);
    short += typeArguments ? "[...]" : bracketed;
    bracketed = "";
  }
  return short + bracketed;
}

/** Drops the directories of a Go import path, but not one that only a version follows. @param {string} name */
export function shortName(name) {
  const whole = abbreviate(name), [path] = whole.split("[");
  // Other languages' names have no import path, and a generated function keeps its own.
  const directories = /[: ]|^type\.\./.test(path) ? "" : /^.*\/(?!v\d+\.[^/]*$)/s.exec(path)?.[0] ?? "";
  return visible(whole.slice(directories.length).replaceAll("%2e", "."));
}

// The CPU time, in percent, below which only the wait is named.
const mostlyWaiting = 10;

/** Says how some wall time was spent, or nothing if that is not known. @param {{cpu_pct: Figure, wait_reason?: string}} time */
export function spent({ cpu_pct: cpu, wait_reason: reason }) {
  if (cpu == null) return "";
  if (!reason) return "on CPU";
  return cpu < mostlyWaiting ? `waiting: ${visible(reason)}` : `${cpu.toFixed(0)}% on CPU, rest ${visible(reason)}`;
}

// The control that chooses a window of time.
import { h } from "./dom.js";
import { moment } from "./format.js";
import { amended, current, go, selection } from "./route.js";

const presets = [["", "Last measured"], ["15m", "Past 15 minutes"], ["1h", "Past hour"], ["6h", "Past 6 hours"], ["24h", "Past 24 hours"], ["7d", "Past 7 days"], ["30d", "Past 30 days"]];

export function windowControl() {
  const element = h("select", { id: "window", "aria-label": "Window of time", change: choose },
    [...presets, ["custom", "Between…"]].map(([value, title]) => h("option", { value }, title)));
  const [from, to] = ["since", "until"].map((id) => h("input", { id, type: "datetime-local", step: 1, required: true }));
  const custom = h("form", { class: "between", submit: apply }, h("label", {}, "From", from), h("label", {}, "to", to), h("button", {}, "Apply"));

  function choose() {
    custom.hidden = element.value !== "custom";
    if (custom.hidden) go(amended({ since: element.value, until: undefined }));
  }

  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    go(amended({ since: new Date(from.value).toISOString(), until: new Date(to.value).toISOString() }));
  }

  function update() {
    const { params } = current(), { since, until } = selection(params);
    custom.hidden = Boolean(element.hidden) || !params.until && presets.some(([value]) => value === (params.since ?? ""));
    element.value = custom.hidden ? params.since ?? "" : "custom";
    from.value = moment(Date.parse(since ?? "") || Date.now() - 3600e3);
    to.value = moment(Date.parse(until ?? "") || Date.now());
  }
  return { element, custom, update };
}

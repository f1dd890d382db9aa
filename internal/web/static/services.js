// The list of stored services.
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { absent, count, moment, visible, plural } from "./format.js";
import { badge, table } from "./parts.js";
import { href } from "./route.js";
import { empty, load } from "./status.js";

/** @param {import("./route.js").Context} context */
export function servicesView({ main, signal }) {
  const list = h("section", { class: "panel" });
  fill(main, h("div", { class: "heading" }, h("h1", {}, "Services")), list);
  load(list, signal, async () => {
    const { services } = await call("ListServices", {}, { signal });
    if (!services?.length) return fill(list, empty("There is no service that you may read", "measure one with `sudo probe attach PID` and reload, or ask for a grant on the daemon"));
    return fill(list, table(["Service", "Last measured", "Measurements:num wide", "Functions:num wide", "Builds:num wide", "Newest build:wide", "Go:wide"], services.map((s) => [
      [h("a", { href: href("overview", { service: s.service_name }) }, visible(s.service_name)), s.watched && badge(s.hosts ? `watched on ${plural(s.hosts.length + (s.hosts_omitted ?? 0), "host")}` : "watched", "good")],
      s.last_measured ? moment(s.last_measured) : absent, count(s.measurements), count(s.functions), count(s.builds),
      h("span", { class: "name" }, s.build_id.slice(0, 12)), visible(s.go_version ?? absent),
    ])));
  });
}

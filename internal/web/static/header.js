// The bar above every view: service, host, views, search, window and theme.
import { fill, h } from "./dom.js";
import { visible } from "./format.js";
import { amended, current, go, href } from "./route.js";
import { searchBox } from "./search.js";
import { themeSwitch } from "./theme.js";
import { windowControl } from "./window.js";

const tabs = [["overview", "Overview"], ["flame", "Flame graph"], ["services", "Services"]];

export function header() {
  const service = h("select", { id: "service", "aria-label": "Service" });
  service.addEventListener("change", () => go(href(current().view === "flame" ? "flame" : "overview", { service: service.value })));
  const host = h("select", { id: "host", "aria-label": "Host" });
  host.addEventListener("change", () => go(amended({ host: host.value })));
  const links = tabs.map(([, title]) => h("a", {}, title));
  const nav = h("nav", { "aria-label": "Views" }, links), search = searchBox(), period = windowControl();
  const element = h("header", {},
    h("span", { class: "brand" }, h("img", { src: "static/icon.svg", alt: "", width: 18, height: 18 }), "probe"),
    service, host, nav, h("span", { class: "grow" }), search.element, period.element, themeSwitch(), period.custom);

  /** @param {api.Service[] | undefined} services */
  function update(services) {
    const { view, params } = current();
    for (const control of [service, nav, search.element, period.element]) control.hidden = !services || !params.service;
    // These views read no window.
    period.element.disabled = view === "services" || view === "search" || params.type === "diff";
    const names = new Set([...(services ?? []).map((s) => s.service_name), params.service ?? ""]);
    fill(service, [...names].map((name) => h("option", { value: name, selected: name === params.service }, visible(name))));
    const hosts = new Set([...services?.find((s) => s.service_name === params.service)?.hosts ?? [], ...params.host ? [params.host] : []]);
    host.hidden = !services || hosts.size < 2 && !params.host;
    fill(host, ["", ...hosts].map((name) => h("option", { value: name, selected: name === (params.host ?? "") }, name ? visible(name) : "All hosts")));
    tabs.forEach(([name], i) => {
      links[i].href = href(name);
      links[i].ariaCurrent = name === view ? "page" : null;
    });
    search.update();
    period.update();
  }
  update(undefined);
  return { element, update };
}

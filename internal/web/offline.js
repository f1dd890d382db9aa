// The script of an exported HTML file, which holds its own data.
import { h } from "./static/dom.js";
import { flame } from "./static/flame.js";
import { themeSwitch } from "./static/theme.js";

/** @type {{title: string, subtitle: string, tree: api.Tree}} */
const { title, subtitle, tree } = JSON.parse(document.getElementById("profile")?.textContent ?? "");
const main = h("main", {}, h("div", { class: "heading" }, h("h1", {}, title), h("span", { class: "muted grow" }, subtitle), themeSwitch()));
document.body.append(main);

const zoomInURL = () => location.hash.slice(1);
const graph = flame(main, { tree, zoom: zoomInURL(), onZoom: (id) => { location.hash = id; } });
addEventListener("hashchange", () => graph.zoomTo(zoomInURL()));

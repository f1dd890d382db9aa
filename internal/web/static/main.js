// Shows the view that the URL names.
import { call, token } from "./api.js";
import { askView } from "./ask.js";
import { fill, h } from "./dom.js";
import { flameView } from "./flameview.js";
import { dotted, shortName } from "./format.js";
import { functionView } from "./function.js";
import { header } from "./header.js";
import { overview } from "./overview.js";
import { amended, current, href } from "./route.js";
import { searchView } from "./search.js";
import { servicesView } from "./services.js";
import { signIn } from "./signin.js";
import { empty, load } from "./status.js";

/** @type {Map<string, [title: string, show: (context: import("./route.js").Context) => void]>} */
const views = new Map([
  ["services", ["Services", servicesView]],
  ["overview", ["Overview", overview]],
  ["ask", ["Ask", askView]],
  ["search", ["Search", searchView]],
  ["function", ["Function", functionView]],
  ["flame", ["Flame graph", flameView]],
]);

const bar = header(), main = h("main", { tabindex: -1 });
document.body.append(bar.element, main);

let leaving = new AbortController();
/** @type {ReturnType<typeof current> | undefined} */
let shown;
/** @type {Map<string, (value: string | undefined) => void>} */
const followers = new Map();
/** @type {api.Service[] | undefined} */
let services;

/** Ends the view that is shown, and returns the next one's signal. */
function clear() {
  leaving.abort();
  leaving = new AbortController();
  followers.clear();
  shown = undefined;
  fill(main).ariaBusy = null;
  return leaving.signal;
}

/** @param {boolean} refused */
function askForToken(refused) {
  clear();
  token.forget();
  services = undefined;
  bar.update(undefined);
  signIn(main, refused, route);
}

/** Lets the view take a change of the URL, if it can. @param {ReturnType<typeof current>} next */
function followed(next) {
  const before = shown;
  if (before?.view !== next.view) return false;
  const changed = Object.keys({ ...before.params, ...next.params }).filter((name) => before.params[name] !== next.params[name]);
  if (!changed.every((name) => followers.has(name))) return false;
  shown = next;
  for (const name of changed) followers.get(name)?.(next.params[name]);
  return true;
}

function route() {
  // In a token, as in base64, a plus is no space.
  const given = new URLSearchParams(location.hash.replace(/^#(\/\w*\?)?/, "").replaceAll("+", "%2B")).get("token");
  if (given !== null) {
    token.set(given);
    history.replaceState(null, "", amended({ token: undefined }));
    services = shown = undefined;
  }
  if (!token.get()) return askForToken(false);
  if (!services) {
    const signal = clear();
    return void load(main, signal, async () => {
      services = (await call("ListServices", {}, { signal })).services ?? [];
      route();
    });
  }
  if (services.length === 0 && !current().params.service) {
    history.replaceState(null, "", href("services"));
  } else if (!current().view || !current().params.service) {
    history.replaceState(null, "", href(current().view || "overview", { service: services[0]?.service_name, ...current().params }));
  }
  show(current());
}

/** @param {ReturnType<typeof current>} next */
function show(next) {
  const { view, params } = next, [title, draw] = views.get(view) ?? [];
  document.title = dotted(params.name ? shortName(params.name) : title, params.service, "probe");
  bar.update(services);
  if (followed(next)) return;

  const focused = document.activeElement, same = shown?.view === view && shown.params.name === params.name, signal = clear();
  shown = next;
  if (draw) draw({ main, params, signal, follow: (name, changed) => followers.set(name, changed) });
  else fill(main, empty("There is no such page", "choose a view above"));
  if (!same) scrollTo(0, 0);
  // The keyboard stays in the control that was used, or else starts at the new view.
  if (focused === document.body || !focused?.isConnected || !same && focused.tagName === "A") {
    (document.getElementById(focused?.id || "-") ?? main).focus({ preventScroll: true });
  }
}

addEventListener("hashchange", route);
addEventListener("unauthenticated", () => token.get() && askForToken(true));
addEventListener("pagehide", clear);
addEventListener("pageshow", (event) => event.persisted && route());
route();

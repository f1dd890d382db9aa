// The form that takes a token.
import { prose } from "./advice.js";
import { token } from "./api.js";
import { fill, h } from "./dom.js";

/** @param {HTMLElement} main @param {boolean} refused @param {() => void} done */
export function signIn(main, refused, done) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off", class: "grow", "aria-label": "Token", placeholder: "Token" });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    token.set(input.value.replace(/^.*[#?&]token=/, "").trim());
    done();
  };
  fill(main, h("form", { class: "panel signin", submit },
    h("h1", {}, "This page needs a token"),
    h("p", { class: "muted" }, prose("Paste the URL that `probe ui` printed, or one of the daemon's `access.tokens`. It is kept in this tab only.")),
    h("div", { class: "row" }, input, h("button", { class: "primary" }, "Open")),
    refused && h("p", { class: "bad", role: "alert" }, prose("That token was refused. `probe ui` makes a new one each time it starts."))));
  input.focus();
}

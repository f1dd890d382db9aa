// The switch between light and dark, which follow the system until it is used.
import { h } from "./dom.js";

const themes = ["auto", "light", "dark"];

export function themeSwitch() {
  let theme = "auto";
  const button = h("button", { id: "theme", class: "quiet", title: "Switch the theme", click: () => choose(themes[(themes.indexOf(theme) + 1) % themes.length]) });

  /** @param {string} chosen */
  function choose(chosen) {
    document.documentElement.dataset.theme = theme = chosen;
    button.textContent = `◐ ${theme}`;
    button.ariaLabel = `Theme: ${theme}`;
    withStorage(() => localStorage.setItem("theme", theme));
    dispatchEvent(new Event("themechange"));
  }
  choose(themes.find((name) => name === withStorage(() => localStorage.getItem("theme"))) ?? theme);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => dispatchEvent(new Event("themechange")));
  return button;
}

/** A browser may deny a file:// page its storage. @template T @param {() => T} use */
function withStorage(use) {
  try {
    return use();
  } catch {
    return undefined;
  }
}

/** Resolves one of theme.css's colours, for a canvas. @param {string} name */
export function colour(name) {
  const sample = document.body.appendChild(h("span"));
  sample.style.color = `var(--${name})`;
  const resolved = getComputedStyle(sample).color;
  sample.remove();
  return resolved;
}

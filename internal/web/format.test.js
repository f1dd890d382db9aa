// Holds the page's copies of internal/present's rules to the cases that Go is tested with.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { digits, duration, margin, percent, shortName, spent } from "./static/format.js";

const cases = JSON.parse(readFileSync(new URL("../present/testdata/cases.json", import.meta.url), "utf8"));

/** The page has the same figure and unit, but with a true minus, a space and no trailing zeros. */
const typeset = (text) => text.replace(/[\d.]+/, (figure) => `${Number(figure)} `).replace("-", "−");

const rules = {
  numbers: (c) => [digits(c.value), c.want],
  durations: (c) => [duration(c.value), typeset(c.want)],
  margins: (c) => [margin(c.value), c.want],
  shares: (c) => [percent(100 * c.part / c.whole), c.want],
  labels: (c) => [shortName(c.name), c.want],
  spent: (c) => [spent(c), c.want],
};

for (const [rule, examples] of Object.entries(cases)) {
  test(rule, () => examples.forEach((c) => assert.equal(...rules[rule](c))));
}

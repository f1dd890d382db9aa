// Builds the files that are committed so that `go build` needs no Node: the
// libraries with their licences, and the flame graph of the HTML export.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const common = { bundle: true, minify: true, format: "esm", legalComments: "none", metafile: true };

/** Bundles some exports of packages, and returns the licences of those that it took code from. */
async function vendor(name, contents) {
  const { metafile } = await build({
    ...common, stdin: { contents, resolveDir: "." }, outfile: `static/vendor/${name}.js`,
    loader: { ".css": "empty" }, // flame.css takes the place of d3-flame-graph's
  });
  const inputs = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
  const packages = new Set(inputs.flatMap((path) => path.match(/^node_modules\/[^/]+/) ?? []));
  return [...packages].sort().map((directory) => {
    const about = JSON.parse(readFileSync(`${directory}/package.json`, "utf8"));
    return `${about.name} ${about.version}\n\n${readFileSync(`${directory}/LICENSE`, "utf8").replaceAll("\r", "").trim()}\n`;
  }).join("\n\n");
}

const flame = await vendor("flamegraph", `export { default as flamegraph } from "d3-flame-graph"; export { select } from "d3-selection";`);
const chart = await vendor("uplot", `export { default } from "uplot";`);
writeFileSync("static/vendor/LICENSES.txt", `${flame}\n\n${chart}`);
await build({ ...common, entryPoints: ["node_modules/uplot/dist/uPlot.min.css"], outfile: "static/vendor/uplot.css" });

// An exported file is passed around alone, so it carries the licences.
await build({ ...common, entryPoints: ["offline.js"], outfile: "../export/html.min.js", footer: { js: `/*\n${flame}*/` } });
await build({ ...common, stdin: { contents: `@import "./theme.css"; @import "./flame.css";`, loader: "css", resolveDir: "static" }, outfile: "../export/html.min.css" });

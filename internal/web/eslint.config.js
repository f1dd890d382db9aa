import js from "@eslint/js";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "html"];

export default [
  { ignores: ["static/vendor/"] },
  js.configs.recommended,
  {
    rules: {
      "no-undef": "off", // tsc knows the browser's globals
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "A target chooses its own names; use h() of dom.js." }))],
    },
  },
];

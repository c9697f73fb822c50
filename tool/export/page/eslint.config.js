import js from "@eslint/js";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "The program's text must stay text: build elements with dom.js.",
}));

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's names.
      "no-undef": "off",
      eqeqeq: ["error", "always", { null: "ignore" }],
      "max-len": ["error", 120],
      "no-eval": "error",
      "no-restricted-properties": ["error", ...markup],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];

import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const AS_TEXT = "Commands, paths and output must reach the page as text.";

export default typescript.config(
  js.configs.recommended,
  { files: ["**/*.ts"], extends: [typescript.configs.recommended] },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  {
    files: ["**/*.{ts,js}"],
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: AS_TEXT })),
      ],
    },
  },
);

import js from "@eslint/js";
import typescript from "typescript-eslint";

const globals = ["console", "document", "fetch", "performance", "process", "setTimeout", "URL"];

export default [
  // Patterns are relative to the repository root, where `./dev lint` runs ESLint.
  { ignores: ["build"] },
  js.configs.recommended,
  {
    files: ["**/*.?(m)js"],
    languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) },
  },
  ...typescript.configs.strictTypeChecked.map((rules) => ({ ...rules, files: ["**/*.ts?(x)"] })),
  {
    files: ["**/*.ts?(x)"],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "no-restricted-syntax": [
        "error",
        {
          selector: ":matches(Identifier, JSXIdentifier)[name=/(inner|outer|adjacent)HTML$/i]",
          message: "Do not assign HTML strings; render user-supplied names and labels as text.",
        },
      ],
    },
  },
];

// A page's scripts share one scope, so each may use what the others declare at their top level.
import { readFileSync, readdirSync } from "node:fs";
import js from "@eslint/js";
import globals from "globals";

const folder = "daemon/modetrack/web/static";
const names = readdirSync(folder).filter((name) => name.endsWith(".js"));
const pages = ["comparison.js", "index.js", "live.js", "report.js"];
const declared = (name) => [...readFileSync(`${folder}/${name}`, "utf8").matchAll(/^(?:const|let|function) ([\w$]+)/gm)];

export default names.map((name) => {
  const shared = names.filter((other) => other !== name && !pages.includes(other)).flatMap(declared);
  return {
    files: [`${folder}/${name}`],
    languageOptions: {
      sourceType: "script",
      globals: { ...globals.browser, Plotly: "readonly", ...Object.fromEntries(shared.map(([, word]) => [word, "readonly"])) },
    },
    rules: {
      ...js.configs.recommended.rules,
      "no-unused-vars": ["error", { vars: pages.includes(name) ? "all" : "local" }],
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) =>
        ({ property, message: "Users' text must stay text: use element()." }))],
      eqeqeq: ["error", "smart"],
      "prefer-const": "error",
    },
  };
});

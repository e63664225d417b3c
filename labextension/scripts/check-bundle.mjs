// Builds in place, since module ids depend on where node_modules lies, and then puts the kept bundle back.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const extension = fileURLToPath(new URL("..", import.meta.url));
const folder = join(extension, "bundle");

function readBundle() {
  const files = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
  return new Map(files.map((name) => [name, readFileSync(join(folder, name), "latin1")]));
}

const kept = readBundle();
try {
  rmSync(folder, { recursive: true });
  execFileSync("npm", ["run", "build"], { cwd: extension, encoding: "utf8" });
  const fresh = readBundle();
  const differing = [...new Set([...kept.keys(), ...fresh.keys()])].filter((name) => kept.get(name) !== fresh.get(name));
  if (differing.length) {
    console.error(`The bundle does not match its source:\n  ${differing.join("\n  ")}`);
    console.error("Run `npm ci && npm run build` in labextension/, and commit labextension/bundle.");
    process.exitCode = 1;
  } else {
    console.log(`The bundle matches its source (${fresh.size} files).`);
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
  for (const [name, contents] of kept) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), contents, "latin1");
  }
}

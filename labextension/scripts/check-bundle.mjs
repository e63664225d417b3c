// Builds in a temporary folder, which also shows that the bundle does not depend on where it was built.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const repository = fileURLToPath(new URL("../..", import.meta.url));
const SOURCES = [
  ...["package.json", "rspack.config.cjs", "tsconfig.json", "schema", "src", "style"].map((name) => `labextension/${name}`),
  "sandbox_kernel/widgets",
];

function bundleIn(root) {
  const folder = join(root, "labextension/bundle");
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true }) : [];
  const files = names.filter((name) => statSync(join(folder, name)).isFile());
  return new Map(files.map((name) => [name, readFileSync(join(folder, name), "latin1")]));
}

const copy = mkdtempSync(join(tmpdir(), "bundle-"));
try {
  for (const path of SOURCES) cpSync(join(repository, path), join(copy, path), { recursive: true });
  symlinkSync(join(repository, "labextension/node_modules"), join(copy, "labextension/node_modules"));
  execFileSync("npm", ["run", "build"], { cwd: join(copy, "labextension"), encoding: "utf8" });
  const [kept, fresh] = [repository, copy].map(bundleIn);
  const differing = [...new Set([...kept.keys(), ...fresh.keys()])].filter((name) => kept.get(name) !== fresh.get(name));
  if (differing.length) {
    console.error(`The bundle does not match its source:\n  ${differing.join("\n  ")}`);
    console.error("Run `npm ci && npm run build` in labextension/, and commit labextension/bundle.");
    process.exitCode = 1;
  } else {
    console.log(`The bundle matches its source (${fresh.size} files).`);
  }
} finally {
  rmSync(copy, { recursive: true, force: true });
}

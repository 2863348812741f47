// node pyodide.mjs PYODIDE_FOLDER WORK_FOLDER: runs main.py of the work folder, from inside it.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const [home, work] = process.argv.slice(2).map((folder) => resolve(folder));
const { loadPyodide } = createRequire(`${home}/`)("pyodide");
const pyodide = await loadPyodide();
pyodide.mountNodeFS("/packages", `${home}/packages`);
pyodide.mountNodeFS("/work", work);
pyodide.runPython(`import os, sys; sys.path.append("/packages"); os.chdir("/work")`);
try {
  process.exitCode = await pyodide.runPythonAsync(readFileSync(`${work}/main.py`, "utf8"));
} catch (error) {
  console.error(String(error)); // Node would print all of Pyodide's source, which is one line
  process.exit(1);
}

// The static site's session: the package's own Python, under Pyodide, off the page's thread.

const scope = /** @type {DedicatedWorkerGlobalScope} */ (self);

async function start() {
  const here = (/** @type {string} */ name) => new URL(name, import.meta.url).href;
  const source = fetch(here("qtrail.zip")).then((response) => response.arrayBuffer());
  const { loadPyodide } = await import(here("pyodide.mjs"));
  const python = await loadPyodide({ indexURL: here("./") });
  python.unpackArchive(await source, "zip");
  return python.runPython("from qtrail.lab.session import Session; Session().answer");
}

const started = start();

scope.onmessage = async ({ data }) => {
  try {
    scope.postMessage((await started)(data));
  } catch (failure) {
    scope.postMessage({ failure: String(failure).trim().split("\n").at(-1) });
  }
};

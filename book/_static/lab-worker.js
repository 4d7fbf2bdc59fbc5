// Runs the lab's cells in Pyodide. It is a worker, so that the page can stop an endless loop.
const RUNTIME = new URL("../_runtime/", import.meta.url).href;

async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} is missing`);
  return response;
}

async function start() {
  const { loadPyodide } = await import(`${RUNTIME}pyodide.mjs`);
  const [python, numpy, runner] = await Promise.all([
    loadPyodide({ indexURL: RUNTIME }),
    fetched(`${RUNTIME}numpy.zip`).then((response) => response.arrayBuffer()),
    fetched(new URL("lab_runner.py", import.meta.url)).then((response) => response.text()),
  ]);
  python.unpackArchive(numpy, "zip", { extractDir: python.sitePackages });
  python.runPython(runner);
  return python;
}

const started = start();

// Every run starts from the top with no names, so no earlier run can change its result.
self.onmessage = async ({ data: cells }) => {
  try {
    const python = await started;
    const names = python.toPy({});
    for (const [index, { name, source }] of cells.entries()) {
      postMessage({ running: index });
      postMessage({ finished: index, text: python.globals.get("run")(source, name, names) });
    }
    names.destroy();
    postMessage({ done: true });
  } catch (error) {
    postMessage({ failed: String(error) });
  }
};

// Turns the lab's answer cells into editors, and runs the handout's cells in a worker.
(() => {
  const HERE = document.currentScript.src;
  const INDENT = "    ";
  const NO_RUNTIME =
    "Python did not load. If you built this book yourself, open it with “make serve”. " +
    "Or download the handout, at the top of this page.";

  const steps = []; // One for each answer cell.
  let worker = null;
  let handout = null;
  let active = null; // The step whose Run was pressed, until the run ends.
  let reached = null; // The step that this run has come to, if any.

  function make(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  // A browser may refuse to store anything. The lab then works until a reload.
  function withStorage(action) {
    try {
      return action(localStorage);
    } catch {
      return null;
    }
  }

  function addEditor(cell, index) {
    const number = index + 1;
    const key = `${location.pathname} step ${number}`;
    const starter = `${cell.querySelector("pre").textContent.trimEnd()}\n`;
    const editor = make("textarea", { spellcheck: false, autocapitalize: "off", wrap: "off" });
    editor.setAttribute("autocorrect", "off");
    editor.ariaLabel = `Your answer to step ${number}`;
    editor.value = withStorage((storage) => storage.getItem(key)) || starter;
    const button = make("button", { type: "button" }, "Run");
    const status = make("span", { role: "status" });
    const output = make("pre", { className: "lab-output", ariaLive: "polite" });
    const step = { number, editor, button, status, output };

    const fit = () => (editor.rows = editor.value.split("\n").length + 1);
    editor.addEventListener("input", () => {
      fit();
      withStorage((storage) => storage.setItem(key, editor.value));
    });
    editor.addEventListener("keydown", (press) => onKey(press, step));
    button.addEventListener("click", () => (active === step ? stop() : run(step)));
    fit();
    const controls = make("div", { className: "lab-controls" }, button, status);
    cell.append(make("div", { className: "lab-step" }, editor, controls, output));
    cell.classList.add("has-editor");
    steps.push(step);
  }

  // Tab is left alone, so that a keyboard can leave the editor. Enter indents instead.
  function onKey(press, step) {
    const { value, selectionStart, selectionEnd } = step.editor;
    const line = value.slice(0, selectionStart).split("\n").pop();
    if (press.key === "Backspace" && selectionStart === selectionEnd && /^( {4})+$/.test(line)) {
      step.editor.selectionStart -= INDENT.length; // The key then deletes one whole indent.
    }
    if (press.key !== "Enter" || press.isComposing) return;
    press.preventDefault();
    if (press.shiftKey || press.ctrlKey || press.metaKey) return run(step);
    const indent = line.match(/^ */)[0] + (line.trimEnd().endsWith(":") ? INDENT : "");
    document.execCommand("insertText", false, `\n${indent}`); // Unlike setting it, this can be undone.
  }

  // The handout's code up to the end of a step, with the reader's answers in it.
  function cellsUpTo(lastStep) {
    const places = [...document.querySelectorAll(".cell:not([class*=tag_])")];
    const cells = [];
    let step = null;
    for (const cell of handout.cells.filter((one) => one.cell_type === "code")) {
      const tags = cell.metadata.tags ?? [];
      const isAnswer = tags.includes("answer");
      if (isAnswer && step === lastStep) break;
      if (isAnswer) step = steps[step?.number ?? 0];
      cells.push({
        step,
        name: isAnswer ? `step ${step.number}` : `given cell ${cells.length + 1}`,
        source: isAnswer ? step.editor.value : [cell.source].flat().join(""),
        // Every untagged cell prints something, so the page has a place for its output.
        place: tags.length ? null : places.shift().querySelector(".cell_output pre"),
      });
    }
    return cells;
  }

  async function run(step) {
    if (active) stop();
    const isLoading = !worker;
    active = step;
    reached = null;
    step.button.textContent = "Stop";
    step.status.textContent = isLoading ? "Loading Python…" : "Running…";
    step.output.textContent = "";
    try {
      worker ??= new Worker(new URL("lab-worker.js", HERE), { type: "module" });
      const started = worker;
      started.onerror = () => fail();
      handout ??= await (await fetch(new URL("../lab.ipynb", HERE))).json();
      if (worker !== started) return; // It was stopped meanwhile.
      const cells = cellsUpTo(step);
      started.onmessage = ({ data }) => onMessage(data, cells);
      started.postMessage(cells.map(({ name, source }) => ({ name, source })));
    } catch {
      fail();
    }
  }

  function onMessage(message, cells) {
    if (message.failed) return fail(message.failed);
    if (message.done) return finish("Done.");
    const cell = cells[message.running ?? message.finished];
    if ("running" in message) {
      reached = cell.step;
      if (reached) active.status.textContent = `Running step ${reached.number}…`;
    } else if (cell.place) {
      cell.place.textContent = message.text;
    } else if (cell.step) {
      cell.step.output.textContent = message.text;
      cell.step.output.classList.toggle("right", isRight(message.text));
      if (cell.step === active) active.output.scrollIntoView({ block: "nearest" });
    }
  }

  const isRight = (text) => /^Right\./m.test(text) && !/^(Not yet|Traceback)/m.test(text);

  function finish(status) {
    active.button.textContent = "Run";
    active.status.textContent = status;
    active = null;
  }

  function stop() {
    worker?.terminate();
    worker = null;
    finish(reached ? `Stopped in step ${reached.number}. Does its loop ever end?` : "Stopped.");
  }

  function fail(cause = "") {
    if (!active) return;
    const step = active;
    stop();
    step.status.textContent = reached ? "Python crashed. Run it again." : NO_RUNTIME;
    if (reached) step.output.append(cause);
  }

  document.querySelectorAll(".cell.tag_answer").forEach(addEditor);
})();

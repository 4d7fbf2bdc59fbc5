// What a style sheet cannot do: pin a table's labels, fit equations, wrap printed sentences,
// and tidy search snippets.
(() => {
  const MOST_PINNED = 0.65; // Of a table's frame. More would leave no room for the numbers.
  const SMALLEST_EQUATION = 0.8;
  // Any full lines, then one that ends in a stop or a colon. A line with padding is a table's.
  const SENTENCE = /^((?:(?!.* {2}).{55,}[^.:\n]\n)*(?!.* {2}).*[.:]\n)/m;

  function pinLabels(frame, table) {
    const cells = [...table.querySelectorAll("th, td")];
    cells.forEach((cell) => cell.classList.remove("pinned"));
    const first = table.tBodies[0]?.rows[0];
    if (!first || frame.scrollWidth <= frame.clientWidth) return;
    const origin = table.getBoundingClientRect().left;
    const side = (cell, name) => cell.getBoundingClientRect()[name] - origin;
    const labels = [...first.cells].filter((cell, at) => at === 0 || cell.tagName === "TH");
    const edges = labels.map((cell) => side(cell, "right"));
    const edge = Math.max(0, ...edges.filter((x) => x <= MOST_PINNED * frame.clientWidth));
    const pinned = cells.filter((cell) => side(cell, "right") <= edge + 1);
    for (const [cell, left] of pinned.map((cell) => [cell, side(cell, "left")])) {
      cell.style.left = `${left}px`;
      cell.classList.add("pinned");
    }
  }

  function watchTable(frame) {
    const table = frame.querySelector("table");
    const sign = Object.assign(document.createElement("div"), { className: "table-sign" });
    frame.classList.add("table-frame");
    frame.before(sign);
    const update = () => {
      const more = [];
      if (frame.scrollWidth > frame.clientWidth + 1) more.push("columns →");
      if (frame.scrollHeight > frame.clientHeight + 1) more.push("rows ↓");
      sign.textContent = more.length ? `Scroll the table for more ${more.join(" and ")}` : "";
      pinLabels(frame, table);
    };
    // A change of size within an observer's own callback is reported as an error.
    const observer = new ResizeObserver(() => requestAnimationFrame(update));
    observer.observe(frame);
    observer.observe(table);
    update();
  }

  function fitEquation(container) {
    const maths = container.querySelector("mjx-math");
    maths.style.fontSize = "";
    const ratio = (container.clientWidth - 2) / maths.getBoundingClientRect().width;
    if (ratio < 1) maths.style.fontSize = `${100 * Math.max(ratio, SMALLEST_EQUATION)}%`;
  }

  // On a phone a printed table must scroll, but a printed sentence may wrap.
  function markSentences(output) {
    const parts = output.textContent.split(SENTENCE); // Every second part is a sentence.
    output.replaceChildren(
      ...parts.map((textContent, index) => {
        const className = index % 2 ? "sentence" : "";
        return Object.assign(document.createElement("span"), { textContent, className });
      }),
    );
  }

  // A snippet is plain text, so it keeps the prose and such maths as is no more than letters.
  function tidySnippets() {
    const toText = Search.htmlToText;
    Search.htmlToText = (html, anchor) => {
      const page = new DOMParser().parseFromString(html, "text/html");
      const noise = ".cell_input, details.hide, .highlight, .book-table, iframe, .onlyprint";
      page.querySelectorAll(`${noise}, .bd-header-article, .prev-next-area, .bd-toc, footer`)
        .forEach((part) => part.remove());
      // A term's anchor holds the term alone, so its definition moves in with it.
      for (const term of page.querySelectorAll("dl.glossary > dt")) {
        term.querySelector(".headerlink")?.remove();
        term.append(": ", ...term.nextElementSibling.childNodes, " ");
      }
      for (const maths of page.querySelectorAll(".math")) {
        maths.textContent = maths.textContent.match(/^\\\(([^\\{}^_]*)\\\)$/)?.[1] ?? "…";
      }
      return toText(page.documentElement.outerHTML, anchor).replace(/\s+/g, " ");
    };
  }

  document.addEventListener("DOMContentLoaded", () => {
    if (typeof Search !== "undefined") tidySnippets();
    // A DataFrame that a cell shows by itself gets the same frame as the book's own tables.
    for (const table of document.querySelectorAll(".cell_output table.dataframe")) {
      table.parentElement.classList.add("book-table");
      table.removeAttribute("border");
    }
    document.querySelectorAll(".book-table, .pst-scrollable-table-container").forEach(watchTable);
    document.querySelectorAll(".cell_output .stream pre").forEach(markSentences);
  });

  const fitEquations = () => document.querySelectorAll("div.math mjx-container").forEach(fitEquation);
  window.addEventListener("resize", fitEquations);
  window.addEventListener("load", async () => {
    await window.MathJax?.startup?.promise;
    await document.fonts.ready;
    fitEquations();
  });
})();

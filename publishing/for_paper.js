// Make a page ready to print: answers shown, results unwrapped, and links that can be bound.
() => {
  const article = document.querySelector("article.bd-article");
  article.querySelectorAll(".quiz-option").forEach((option) => (option.open = true));
  for (const quiz of article.querySelectorAll(".quiz")) {
    const lead = quiz.closest(".cell")?.previousElementSibling;
    if (lead?.textContent.startsWith("Choose an answer")) {
      lead.textContent = "The note under each answer says whether it is right, and why.";
    }
  }

  // A file stays behind on the site, so its link becomes its name. A paragraph says so once.
  const lastFiles = new Map();
  for (const link of article.querySelectorAll("a[download]")) {
    const name = Object.assign(document.createElement("span"), { textContent: link.textContent });
    link.replaceWith(name);
    lastFiles.set(name.parentElement, name);
  }
  lastFiles.forEach((name) => name.after(" (on the book’s site)"));

  // A printed result is set in columns, so it shrinks where code would wrap.
  for (const result of article.querySelectorAll(".cell_output pre")) {
    result.style.setProperty("white-space", "pre", "important");
    const ratio = result.clientWidth / result.scrollWidth;
    if (ratio < 1) result.style.fontSize = `${0.95 * ratio * parseFloat(getComputedStyle(result).fontSize)}px`;
  }

  // Names such as "summary" recur in every chapter, so a link within the page gets its full address.
  // The query makes Chromium take it for another page's, and the binding then treats all alike.
  for (const link of article.querySelectorAll("a[href^='#']")) link.href = `?paper${link.hash}`;

  // Chromium records where an anchor falls on paper only if the page itself links to it.
  const holder = Object.assign(document.createElement("div"), { hidden: true });
  for (const { id } of article.querySelectorAll("[id]")) {
    holder.append(Object.assign(document.createElement("a"), { href: `#${id}` }));
  }
  document.body.append(holder);
};

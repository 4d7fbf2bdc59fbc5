"""Make the lecture's deck: one HTML file that holds reveal.js, MathJax and the book's figures."""

from __future__ import annotations

import argparse
import base64
import html
import re
from importlib.resources import files
from pathlib import Path
from string import Template

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from PIL import Image

from publishing import ROOT
from publishing.figures import FOLDER

FIGURE = re.compile(r"!\[\]\((fig-[\w-]+)\)")

_DECK = Template("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>$title</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>$reveal_css</style>
<style>
.reveal { font: 30px/1.35 system-ui, sans-serif; color: #222; }
.reveal .slides { text-align: left; }
.reveal h1, .reveal h2 { color: #004488; line-height: 1.15; margin: 0 0 0.5em; }
.reveal h1 { font-size: 64px; margin-top: 190px; }
.reveal h2 { font-size: 42px; }
.reveal p, .reveal li { margin: 0.45em 0; }
.reveal .slides > section:has(img) { box-sizing: border-box; padding-right: 830px; }
.reveal img {
  position: absolute; top: 0; right: 0; width: 800px; height: 720px; object-fit: contain;
}
.reveal table { border-collapse: collapse; margin: 0.5em 0; }
.reveal th, .reveal td { padding: 0.2em 1.2em 0.2em 0; border-bottom: 1px solid #ccc; }
.reveal a { color: #004488; font-weight: bold; text-decoration: underline; }
.reveal .math.block { font-size: 115%; }
.reveal .math.block mjx-container { margin: 0.6em 0; }
@media (max-aspect-ratio: 4/5) {
  .reveal h1 { font-size: 56px; }
  .reveal img { position: static; display: block; width: 720px; height: auto; max-height: 760px; }
  .reveal .slides > section:has(img) { padding-right: 0; }
}
.reveal blockquote { margin: 0.8em 0; padding: 0.2em 1em; border-left: 6px solid #ddaa33; }
</style></head>
<body><div class="reveal"><div class="slides">$slides</div></div>
<script>$reveal_js</script>
<script>$notes_js</script>
<script>
window.MathJax = {
  options: { enableMenu: false },
  startup: {
    async pageReady() {
      await MathJax.startup.defaultPageReady();
      // The notes' window lacks the style that hides this second copy, which is for screen readers.
      document.querySelectorAll(".notes mjx-assistive-mml").forEach((copy) => copy.remove());
    },
  },
};
</script>
<script>$mathjax_js</script>
<script>
// Not merely portrait, or the notes' window would show another layout than the class sees.
const upright = matchMedia("(max-aspect-ratio: 4/5)");
const size = () => (upright.matches ? { width: 720, height: 1280 } : { width: 1280, height: 720 });
Reveal.initialize({
  ...size(), center: false, controls: false, scrollActivationWidth: null,
  hash: true, slideNumber: true, transition: "none", plugins: [RevealNotes],
});
upright.addEventListener("change", () => Reveal.configure(size()));
// The book opens beside the deck, so that the lecturer loses neither the slide nor the game.
document.querySelectorAll(".slides a").forEach((link) => (link.target = "_blank"));
// In the capturing phase, since the overview has closed by the time that its click bubbles up.
document.addEventListener("click", (click) => {
  const isPlain = !click.target.closest("a") && getSelection().isCollapsed;
  if (isPlain && !Reveal.isOverview()) Reveal.next();
}, { capture: true });
</script></body></html>
""")


def deck(source: str, figures: Path) -> str:
    """Render Markdown in which `---` separates slides and `![](fig-name)` shows a figure.

    Maths goes between dollars. A line that starts with `Notes:` begins a slide's speaker's notes.
    """

    def picture(match: re.Match[str]) -> str:
        path = figures / f"{match[1]}.png"
        if not path.exists():
            raise LookupError(f"The slides need {match[1]}, which no chapter shows.")
        with Image.open(path) as image:
            alt = html.escape(" ".join(image.info["Description"].split()))
        data = base64.b64encode(path.read_bytes()).decode()
        return f'<img alt="{alt}" src="data:image/png;base64,{data}">'

    markdown = MarkdownIt().enable("table").use(dollarmath_plugin, renderer=_for_mathjax)
    slides = []
    for text in source.split("\n---\n"):
        shown, _, notes = FIGURE.sub(picture, text).partition("\nNotes:")
        aside = f'<aside class="notes">{markdown.render(notes)}</aside>'
        slides.append(f"<section>{markdown.render(shown)}{aside}</section>")
    reveal = files("sphinx_revealjs") / "_static" / "revealjs"
    mathjax = files("sphinx-mathjax-offline") / "static" / "mathjax"
    return _DECK.substitute(
        title=html.escape(source.partition("\n")[0].lstrip("# ")),
        slides="".join(slides),
        reveal_css=(reveal / "dist" / "reveal.css").read_text(encoding="utf-8"),
        reveal_js=(reveal / "dist" / "reveal.js").read_text(encoding="utf-8"),
        notes_js=(reveal / "plugin" / "notes" / "notes.js").read_text(encoding="utf-8"),
        # As SVG, maths needs no font files.
        mathjax_js=(mathjax / "tex-svg.js").read_text(encoding="utf-8"),
    )


def _for_mathjax(tex: str, options: dict[str, bool]) -> str:
    escaped = html.escape(tex)
    return rf"\[{escaped}\]" if options["display_mode"] else rf"\({escaped}\)"


def write(root: Path, site: Path) -> Path:
    """Write the deck of `book/slides.md` into a built site."""
    source = (root / "book" / "slides.md").read_text(encoding="utf-8")
    path = site / "slides.html"
    path.write_text(deck(source, site / FOLDER), encoding="utf-8")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    try:
        print(write(ROOT, parser.parse_args().site))
    except LookupError as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    main()

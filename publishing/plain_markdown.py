"""Rewrite a chapter's MyST as Markdown that any notebook viewer shows, Colab included."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from publishing.bibliography import Work

_FENCE = re.compile(r"(:{3,}|`{3,})(?:\{(?:prf:)?([\w-]+)\} *(.*)|(\w*))$")
_OPTION = re.compile(r":([\w-]+): *(.*)")
# An f-string doubles the braces.
_ROLE = re.compile(r"\{\{?(term|cite(?::\w+)?|eq|numref|prf:ref|ref|doc)\}\}?`([^`]+)`")
# Code comes first, so that a dollar sign in it starts no maths.
_CODE_OR_MATHS = re.compile(
    r"```.*?```|`[^`]*`|\\\$"
    r"|\$\$(?P<display>.+?)\$\$(?: *\((?P<label>[\w-]+)\))?|(?P<inline>\$.+?\$)",
    flags=re.DOTALL,
)
_CHAPTER_LINK = re.compile(r"\]\((?:\.\./chapters/)?(\w+)\.py(?:#[\w-]+)?\)")
_SITE_LINK = re.compile(r"\[([^\[\]]+)\]\((?:\.\./|#|[\w-]+\.md)[^)]*\)")
_TARGET = re.compile(r"(?m)^\([\w-]+\)=\n")
_GLOSSARY_ENTRY = re.compile(r"(?m)^((?:[^\s:].*\n)+)((?:  .*\n|\n(?=  ))+)")


@dataclass
class PlainMarkdown:
    """The rewriter for one notebook. It notes the terms and works that the notebook mentions."""

    names: Mapping[str, str]
    """What each label is called, such as "Exercise 2.3"."""
    works: Mapping[str, Work]
    terms: set[str] = field(default_factory=set)
    cited: set[str] = field(default_factory=set)

    def cell(self, text: str) -> str:
        text = _CODE_OR_MATHS.sub(self._maths, _TARGET.sub("", text))
        return self._quote_directives(self.inline(text))

    def inline(self, text: str) -> str:
        """Rewrite roles and links, which also occur in the strings that code cells show."""
        text = _CHAPTER_LINK.sub(r"](\1.ipynb)", text)
        text = _SITE_LINK.sub(r"\1", text)
        return _ROLE.sub(lambda match: self._role(*match.groups()), text)

    def appendix(self, glossary: str) -> list[str]:
        """Cells that stand in for the site's glossary and bibliography, with what was mentioned."""
        definitions = []
        for heads, body in _GLOSSARY_ENTRY.findall(glossary):
            terms = heads.splitlines()
            if not self.terms.isdisjoint(_term(term) for term in terms):
                definitions.append(f"- **{', '.join(terms)}.** {' '.join(body.split())}")
        sections = {"Terms": self.cell("\n".join(definitions))}
        cited = sorted((self.works[key] for key in self.cited), key=lambda w: (w.authors, w.year))
        sections["References"] = "\n".join(
            f"- **{work.authors}, {work.year}.** {work.reference}" for work in cited
        )
        return [f"## {title}\n\n{text}" for title, text in sections.items() if text]

    def _maths(self, match: re.Match[str]) -> str:
        """Put maths on one line: Jupyter takes it out first, with any ">" of a block quote."""
        if match["display"]:
            tag = rf" \tag{{{self.names[match['label']].strip('()')}}}" if match["label"] else ""
            return f"$${' '.join(match['display'].split())}{tag}$$"
        return " ".join(match[0].split()) if match["inline"] else match[0]

    def _role(self, role: str, target: str) -> str:
        if role.startswith("cite"):
            keys = [key.strip() for key in re.sub(r"\{.*?\}", "", target).split(",")]
            self.cited.update(key for key in keys if key in self.works)
            works = [self.works.get(key, Work(key, "n.d.", "")) for key in keys]
            if role.startswith("cite:t"):
                return ", ".join(f"{work.authors} ({work.year})" for work in works)
            return "(" + "; ".join(f"{work.authors}, {work.year}" for work in works) + ")"
        titled = re.fullmatch(r"(.+?)\s*<(.+)>", target, flags=re.DOTALL)
        title, target = titled.groups() if titled else (None, target)
        if role == "term":
            self.terms.add(_term(target))
            return title or target
        return title or self.names.get(target, "the figure" if role == "numref" else f"`{target}`")

    def _quote_directives(self, text: str) -> str:
        """Turn each directive into a block quote under a bold title."""
        lines: list[str] = []
        open_fences: list[tuple[str, bool]] = []  # each fence, and whether it opened a directive
        remaining = text.splitlines()
        while remaining:
            line = remaining.pop(0)
            quote = "> " * sum(is_directive for _, is_directive in open_fences)
            fence = _FENCE.match(line.rstrip())
            if fence and fence[2]:
                options = {}
                while remaining and (option := _OPTION.match(remaining[0])):
                    options[option[1]] = option[2]
                    remaining.pop(0)
                kind = self.names.get(options.get("label", ""), fence[2])
                title = fence[3]
                if kind in ("admonition", "dropdown"):
                    kind, title = title, ""
                heading = kind[:1].upper() + kind[1:] + (f" ({title})" if title else "")
                lines += [f"{quote}> **{heading}**", f"{quote}> "]
                open_fences.append((fence[1], True))
            elif fence and open_fences and line.rstrip() == open_fences[-1][0]:
                _, is_directive = open_fences.pop()
                lines.append(quote[2:] if is_directive else quote + line)
            else:
                if fence:
                    open_fences.append((fence[1], False))
                lines.append(quote + line)
        return "\n".join(line.rstrip() for line in lines).strip()


def _term(text: str) -> str:
    return " ".join(text.lower().replace("`", "").split())

"""Each path through the book takes as long as the sidebar and the front page say."""

import re
from collections import Counter

from publishing import ROOT, contents


def test_the_hours_of_a_path_are_the_sum_of_its_chapters_minutes():
    minutes = Counter()
    for page, caption in contents.pages(ROOT).items():
        if re.match(r"chapters/\d", page):
            chapter = (ROOT / f"{page}.py").read_text(encoding="utf-8")
            minutes[caption] += int(re.search(r"In about (\d+) minutes", chapter)[1])
    front_page = " ".join((ROOT / "book/intro.md").read_text(encoding="utf-8").split())
    assert len(minutes) == 3
    for caption, total in minutes.items():
        name, hours = re.fullmatch(r"(.+) \(([\d.]+) hours\)", caption).groups()
        assert abs(60 * float(hours) - total) <= 15, caption
        assert re.search(rf"\[{name}\][^,]*, Chapters [^,]+, in about {hours} hours", front_page)

"""Labels for topics, from the categories and the titles of their typical projects."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

WORD = re.compile(r"[^\W\d_]{3,}")
MOST_CATEGORIES, MOST_WORDS = 2, 5
LEAST_SHARE = 0.2  # of a topic's projects, for a category to name it
LEAST_TITLES = 2  # a word in one title names that project, not the topic
LEAST_LIFT = 2.5  # over the word's rate in all topics' titles, which drops filler words in any language


class Label(NamedTuple):
    categories: list[str]
    words: list[str]


def _titles_with(titles: Iterable[str | None]) -> Counter[str]:
    return Counter(word for title in titles for word in sorted(set(WORD.findall((title or "").casefold()))))


def labels_of(topics: Sequence[Sequence[tuple[str | None, str | None]]]) -> list[Label]:
    """`topics` holds the category and the title of each topic's typical projects."""
    everywhere = _titles_with(title for projects in topics for _, title in projects)
    total, labels = sum(map(len, topics)), []
    for projects in topics:
        categories = Counter(category for category, _ in projects if category).most_common(MOST_CATEGORIES)
        weights = {}
        for word, count in _titles_with(title for _, title in projects).items():
            lift = count / len(projects) / (everywhere[word] / total)
            if count >= LEAST_TITLES and lift >= LEAST_LIFT:
                weights[word] = count * math.log(lift)
        named = [category for category, count in categories if count >= LEAST_SHARE * len(projects)]
        labels.append(Label(named, sorted(weights, key=lambda word: -weights[word])[:MOST_WORDS]))
    return labels

"""What text adds to a list, a write and a fit, on a synthetic platform with 3,000 open campaigns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from time import process_time
from timeit import Timer

import numpy as np
import orjson

from app.data.selection import Selector
from app.data.splits import history_of
from app.data.synthetic import PlatformSize, project_niches
from app.data.synthetic_text import project_texts
from app.data.text.encoder import Texts
from app.data.text.tokenizer import ProjectText
from app.models.personalrank.walk import fit_walk
from app.models.ranker.fitted import fit_features
from app.models.ranker.model import Ranker
from app.models.registry import ModelParams
from app.serving.text_store import TextStore
from benchmarks.common import NOW, open_candidates, platform

SIZE, BACKERS, WRITES = PlatformSize(100_000, 6_000, 3_000, 250_000), 3_000, 500
ROUNDS = 6  # interleaved; the least CPU time counts
STORY_WORDS, VOCABULARY, NICHE_WORDS = 1_000, 50_000, 300


def kinds_of_text() -> dict[str, list[ProjectText]]:
    """A story's words follow Zipf's law, and a tenth of them are its niche's own."""
    niches, random = project_niches(SIZE, 0), np.random.default_rng(0)
    columns = project_texts(niches, 0)
    short = list(map(ProjectText, columns["title"], columns["description"]))
    ranks = (VOCABULARY ** random.random((SIZE.projects, STORY_WORDS))).astype(int)
    own = ranks[:, ::10]
    own[:] = VOCABULARY + NICHE_WORDS * niches[:, None] + own % NICHE_WORDS
    stories = ("<p>" + " ".join(f"w{rank}" for rank in row) + "</p>" for row in ranks.tolist())
    vectors = (orjson.dumps(random.normal(size=384).tolist()).decode() for _ in short)
    return {
        "None": [ProjectText()] * SIZE.projects,
        "A title and two sentences": short,
        "The same, and an embedding": [one._replace(embedding=next(vectors)) for one in short],
        f"{STORY_WORDS:,} words of HTML": [one._replace(description=next(stories)) for one in short],
    }


def main() -> None:
    dataset, kinds = platform(SIZE), kinds_of_text()
    candidates = open_candidates(dataset)
    rows, selector, fallback = (
        candidates.project_rows,
        Selector(candidates),
        candidates.psi.astype(np.float32),
    )
    walk = fit_walk(dataset.backed, SIZE.projects, rows, ModelParams.damping)
    histories = [history_of(dataset, row) for row in range(BACKERS)]

    def work(texts: list[ProjectText]) -> list[Callable[[], object]]:
        fitted = fit_features(replace(dataset, texts=Texts.of(texts)), candidates)
        fitted = replace(fitted, text=fitted.text.for_serving())
        scorer = replace(Ranker.unfitted(candidates), fitted=fitted).bind(walk, candidates)
        store, edits = TextStore(fitted.text, rows), cycle(texts[: WRITES + 1])

        def lists() -> None:
            for history in histories:
                eligible = selector.eligible(NOW, history.project_rows)
                selector.best(scorer.backer(history), scorer.floor, fallback, eligible, 10)

        def writes() -> None:
            for row in rows[:WRITES].tolist():
                store.put(dataset.projects, [row], [[next(edits)]])

        return [lists, writes, partial(fitted.text.encoder.encode, texts[:WRITES])]

    timers = [[Timer(one, timer=process_time) for one in work(texts)] for texts in kinds.values()]
    times = np.min([[[timer.timeit(1) for timer in row] for row in timers] for _ in range(ROUNDS)], axis=0)
    print("| Text of each project | A default list | Indexing one edit | Reading one at a refit |")
    print("|---|---|---|---|")
    for name, taken in zip(kinds, times / (BACKERS, WRITES, WRITES), strict=True):
        print(f"| {name} |", *(f"{one * 1e6:,.0f} us |" for one in taken))


if __name__ == "__main__":
    main()

import re
from collections import Counter

import numpy as np
import orjson
import pytest

from app.data.text import table as layout
from app.data.text import tokenizer
from app.data.text.encoder import TextEncoder, Texts, fit_encoder
from app.data.text.markup import visible_text
from app.data.text.tokenizer import ProjectText, count_terms


def counts(description, **more):
    found = count_terms([ProjectText(description=description, **more)])
    return dict(zip(found.terms.tolist(), found.counts.tolist(), strict=True))


def cosine(table, one, other):
    terms, weights = layout.terms_of(table)
    return float(weights[one] @ (terms[one][:, None] == terms[other]) @ weights[other])


def test_terms_are_the_first_letters_of_words():
    text = "A solar-powered kiln, two KILNS... and 3D printing; printers print! A kiln\0again"
    stems = Counter(word[:7] for word in re.findall(r"\w\w+", text.lower()))
    assert counts(text) == {next(iter(counts(stem))): count for stem, count in stems.items()}
    assert counts(None, title="kiln", tags='["solar"]') == counts("kiln kiln solar solar")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café STRASSE", "cafe\u0301 straße"),
        ("\uff43\uff41\uff46\uff45", "ca\u200bf\u00ade"),
        ("ΚΑΦΈΣ", "καφες"),
        ("كِتَاب", "كتـاب"),
        ("<p>fish &amp; <i>chips</i></p><p>caf&eacute;<br>tea", "fish chips cafe tea"),
    ],
)
def test_spellings_of_one_text_agree(one, other):
    assert counts(one) == counts(other) != {}


@pytest.mark.parametrize(
    "texts",
    [
        ("家族で遊べるボードゲームを作ります", "新しいボードゲームの制作", "有機野菜の農園を広げたい"),
        ("一款适合全家的桌面游戏", "我们的桌面游戏需要支持", "山区学校图书馆建设"),
        ("가족을 위한 보드게임을 만듭니다", "새로운 보드게임의 제작", "유기농 채소 농장"),
        ("เกมกระดานสำหรับครอบครัว", "เราสร้างเกมกระดานใหม่", "สวนผักอินทรีย์"),
        ("बच्चों की किताबें", "गाँव में किताबें", "सौर कुतुब"),
        ("настольная игра", "выпуск настольной игры", "овощная ферма"),
    ],
)
def test_like_texts_are_nearer_in_any_script(texts):
    table = TextEncoder().encode([ProjectText(description=text) for text in texts])
    assert cosine(table, 0, 1) > 0.15 > cosine(table, 0, 2)


@pytest.mark.parametrize(
    "hidden",
    [
        "<script>spam</script><style>spam{}</style><!-- spam --><img alt='spam' src='spam'>",
        "<div hidden><p>spam</p></div><noscript>spam</noscript><template><p>spam</p></template>",
        *(
            f"<span style='{style}'><b>spam</b></span>"
            for style in (
                "color: red; DISPLAY : none",
                "visibility:hidden",
                "opacity: 0.01",
                "font-size:0",
                "font-size: 1px",
                "color:transparent",
                "height:0;overflow:hidden",
                "overflow:hidden;max-width:1px",
                "position:absolute;left:-9999px",
            )
        ),
    ],
)
def test_what_a_reader_cannot_see_is_not_read(hidden):
    assert visible_text(f"<p>before</p>{hidden}after").split() == ["before", "after"]


def test_visible_styles_and_plain_text_are_kept():
    for style in (
        "opacity:0.9",
        "font-size:0.8em",
        "font-size:12px",
        "background-color:transparent",
        "top:-2px",
    ):
        assert visible_text(f"<p style='{style}'>seen</p>") == "seen"
    assert visible_text("if a<b and 3 < 4") == "if a<b and 3 < 4"
    assert visible_text("<!-- only this -->") == ""


def test_only_the_first_part_is_read():
    for filler, most in (("ab ", tokenizer.MOST_CHARACTERS), ("<p>", tokenizer.MOST_SOURCE_CHARACTERS)):
        early, late = (counts(filler * (most // 3 + shift) + " zebra") for shift in (-5, 5))
        assert early.keys() - late.keys() == counts("zebra").keys()


def test_repeats_stop_counting_and_common_words_count_little():
    texts = [ProjectText(description=f"campaign story{n % 20}") for n in range(100)]
    encoder = fit_encoder([texts], len(texts))
    some, many = encoder.encode([ProjectText(description="story1 " + "dice " * n) for n in (8, 1_000)])
    assert np.array_equal(some, many)
    table = encoder.encode(texts)
    assert cosine(table, 0, 1) < 0.1 and cosine(table, 0, 20) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("count", [10, 300])
def test_reduced_embeddings_keep_their_cosines(count):
    """With few the projection is random. With enough it is fitted, and removes what they all share."""
    random = np.random.default_rng(0)
    vectors = random.normal(size=(count, 20)) @ random.normal(size=(20, 384))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    sent = 7 * (vectors + (count > 10) * 0.1)
    table = Texts.of([ProjectText(embedding=orjson.dumps(one.tolist()).decode()) for one in sent]).table
    reduced = layout.embeddings_of(table) / layout.FULL_COORDINATE
    assert np.abs(reduced @ reduced.T - vectors @ vectors.T).mean() < (0.12 if count == 10 else 0.05)
    assert not TextEncoder().encode([ProjectText(embedding="[0,0]"), ProjectText("!")]).any()

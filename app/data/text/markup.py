"""What a reader sees of a description that may be HTML."""

import re

from lxml import etree

_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|<!--|&#?\w+;")
_UNSEEN_TAGS = "script", "style", "template", "noscript", "title", "iframe", "object", "svg", "textarea"
_HIDING_STYLE = re.compile(
    r"""(?<![\w-]) (?: display:none | visibility:(?:hidden|collapse) | color:transparent
    | (?:opacity):0*(?:\.0\d*)?(?![\d.])
    | (?:font-size):(?:0*(?:\.0\d*)?(?![\d.a-z-])|0[a-z]|[0-3](?:\.\d*)?p[xt])
    | (?:max-)?(?:height|width):[01](?:px)?(?![\d.\w%]) (?=.*overflow:hidden)
    | overflow:hidden (?=.*(?<![\w-])(?:max-)?(?:height|width):[01](?:px)?(?![\d.\w%]))
    | (?:margin-)?(?:left|right|top|text-indent):-\d{3} )""",
    re.VERBOSE,
)
MOST_STYLE_CHARACTERS = 1_000


def _is_hidden(element: etree._Element) -> bool:
    style = "".join(element.get("style", "").lower().split())
    return "hidden" in element.attrib or bool(_HIDING_STYLE.search(style[-MOST_STYLE_CHARACTERS:]))


def visible_text(source: str) -> str:
    """Plain text comes back as it is. libxml2 takes linear time, where a browser's tree building may not."""
    if not _MARKUP.search(source):
        return source
    root = etree.fromstring(source.encode(), etree.HTMLParser(encoding="utf-8", remove_comments=True))
    if root is None:
        return ""
    for element in [*root.iter(_UNSEEN_TAGS), *filter(_is_hidden, root.xpath("//*[@hidden or @style]"))]:
        element.clear(keep_tail=True)
    return " ".join(root.xpath("//text()", smart_strings=False))

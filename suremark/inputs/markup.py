"""The one cleaning step for text: what a reader would see of an answer, whether it was typed plain or as rich text.

Students type "<" and "&" too, and an HTML parser would take "a<b and b>c" for a tag. So whatever is not clearly markup
is escaped before the parser sees it.
"""

import re
from html.parser import HTMLParser
from typing import NamedTuple

_LINES = {
    *("p", "div", "br", "hr", "ul", "ol", "li", "dl", "dt", "dd", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "center"),
    *("blockquote", "table", "caption", "tr", "section", "article", "figure", "figcaption", "body", "mtr"),
}
_CELLS = {"td", "th", "mtd", "mspace"}
_UNSEEN = {"head", "style", "script", "xml", "annotation", "annotation-xml"}
# A rater would see a picture, or words that are crossed out. A model that reads only the words would be misled.
_NOT_IN_WORDS = {"img", "svg", "video", "audio", "object", "canvas", "s", "del", "strike"}
_WITHOUT_END_TAG = {"p", "li", "img", "meta", "link", "col", "wbr"}
_BETWEEN_PARTS = {"mfrac": "/", "msup": "^"}  # of a formula, as a student would type it

_VALUE = r"""(?:"[^"]*+"|'[^']*+'|[^\s"'<>]++)"""
_ATTRIBUTE = rf"\s++(?:[\w:.-]++\s*+=\s*+{_VALUE}|alt|class|style|nowrap|contenteditable|data-[\w-]++)"
_TAG = re.compile(rf"<(/?)([a-z][\w:-]*+)((?:{_ATTRIBUTE})*+)\s*+(/?)>", re.IGNORECASE)
_TAG_OR_BRACKET = re.compile(rf"{_TAG.pattern}|<(?:!doctype|\?xml|!\[)[^<>]*+>|<", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,32};")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,32};)")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SPACES = re.compile(r"[^\S\n]++")
_LINE_BREAKS = re.compile(r" ?\n[ \n]*+")


class Cleaned(NamedTuple):
    text: str
    complete: bool = True  # false where the answer shows something that its words do not


def clean(sent: str) -> Cleaned:
    """Plain text stays as it was typed, apart from its spaces. The time is linear in the text."""
    tags = _real_tags(sent)
    if not tags and not _ENTITY.search(sent):
        return Cleaned(_tidied(sent))

    def keep_or_escape(found: re.Match[str]) -> str:
        if found[2] and found[2].lower() in tags:
            return found[0]
        is_declaration = not found[2] and found[0] != "<"
        return "" if tags and is_declaration else found[0].replace("<", "&lt;")

    reader, source = _Reader(), _BARE_AMPERSAND.sub("&amp;", _without_comments(sent) if tags else sent)
    reader.feed(_TAG_OR_BRACKET.sub(keep_or_escape, source))
    reader.close()
    return Cleaned(_tidied("".join(reader.pieces)), reader.complete and not reader.unseen)


def _real_tags(text: str) -> set[str]:
    """The names that are markup in this text. A lone "<b>", as in "a<b>c", is something that was typed."""
    opened, certain = set(), set()
    for closes, name, attributes, closes_itself in _TAG.findall(text):
        opened.add(name := name.lower())
        if closes or closes_itself or '="' in attributes or name in ("br", "hr"):
            certain.add(name)
    return certain | (opened & _WITHOUT_END_TAG) if certain or _TAG.match(text.lstrip()) else certain


def _without_comments(text: str) -> str:
    first, *others = text.split("<!--")
    return first + "".join(part.partition("-->")[2] if "-->" in part else f"<!--{part}" for part in others)


def _tidied(text: str) -> str:
    return _LINE_BREAKS.sub("\n", _SPACES.sub(" ", _INVISIBLE.sub("", text))).strip()


class _Reader(HTMLParser):
    """It builds no tree, so no depth of nesting can lose text or cost more time."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.complete = True
        self.unseen = 0  # how many open elements hide what is in them
        self._open = [("", 0)]  # each open element, and how many parts it has had

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        parent, parts = self._open[-1]
        self._open[-1:] = [(parent, parts + 1), (tag, 0)]
        if parts == 1 and parent in _BETWEEN_PARTS:
            self.handle_data(_BETWEEN_PARTS[parent])
        if tag == "msqrt":
            self.handle_data("\N{SQUARE ROOT}")
        self.unseen += tag in _UNSEEN
        self.complete &= tag not in _NOT_IN_WORDS and "line-through" not in (dict(attrs).get("style") or "")
        self._divide(tag)

    def handle_endtag(self, tag: str) -> None:
        if self._open[-1][0] == tag:
            self._open.pop()
        self.unseen -= tag in _UNSEEN and self.unseen > 0
        self._divide(tag)

    def handle_data(self, data: str) -> None:
        if self.unseen or not data:
            return
        if self._open[-1][0] == "sup" and self.pieces and self.pieces[-1][-1].isdigit() and not data[0].isalpha():
            data = f"^{data}"  # or else ten squared would read as 102
        self.pieces.append(data)

    def _divide(self, tag: str) -> None:
        if tag in _LINES or tag in _CELLS:
            self.pieces.append("\n" if tag in _LINES else " ")

"""HTML as Markdown. Its libraries are slow to load, so it is imported on first use."""

import contextlib
import re
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

LONG_LIST = 200
_NOT_CONTENT = "script", "style", "noscript", "template", "svg", "iframe"
# HTML may leave out these end tags: the start of the first closes the others.
_CLOSES = {
    "p": ("p",),
    "li": ("p", "li"),
    **dict.fromkeys(("dt", "dd"), ("p", "dt", "dd")),
    **dict.fromkeys(("td", "th"), ("p", "td", "th")),
    "tr": ("p", "td", "th", "tr", "caption"),
}


class _Page(BeautifulSoup):
    def handle_starttag(self, name: str, *args: Any, **kwargs: Any) -> Tag | None:
        while self.currentTag and self.currentTag.name in _CLOSES.get(name, ()):
            self.endData()
            self.popTag()
        return super().handle_starttag(name, *args, **kwargs)


def declared_charset(html: bytes) -> str | None:
    return EncodingDetector.find_declared_encoding(html, is_html=True)


def markdown(html: str, url: str) -> str:
    # Browsers skip an unknown `<![...]>`, at which Python's parser gives up.
    html = re.sub(r"<!\[(?!CDATA\[)", "<! [", html)
    # markdownify searches the whole table for each body. Without bodies, it finds the head only if nothing precedes it.
    page = _Page(re.sub(r"(?i)</?(?:tbody|colgroup|col)\b[^<>]*>", "", html), "html.parser")
    for tag in page.find_all(_NOT_CONTENT):
        tag.clear()
    for caption in page.find_all("caption"):
        if table := caption.find_parent("table"):
            caption.name = "p"
            table.insert_before(caption)
    if page.title:
        page.title.name = "p"
    _resolve_links(page, url)
    _number_long_lists(page)
    try:
        # The secret filter would not know a value that has escapes in it.
        converter = MarkdownConverter(
            heading_style="atx", bullets="-", escape_underscores=False, escape_asterisks=False
        )
        return str(converter.convert_soup(page)).strip()
    except (RecursionError, ValueError):  # Nested too deeply, or a number such as colspan="²".
        return page.get_text(" ", strip=True)


def _resolve_links(page: BeautifulSoup, url: str) -> None:
    for tag in page.find_all(("base", "a", "img")):
        attribute = "src" if tag.name == "img" else "href"
        with contextlib.suppress(KeyError, ValueError):
            target = str(tag[attribute])
            if tag.name == "base":
                url = urljoin(url, target)
            else:
                tag[attribute] = "" if target.startswith(("data:", "#")) else urljoin(url, target)


def _number_long_lists(page: BeautifulSoup) -> None:
    """markdownify counts from the top again for each item, which takes quadratic time."""
    for tag in page.find_all("ol"):
        if len(items := tag.find_all("li", recursive=False)) > LONG_LIST:
            tag.name, start = "ul", str(tag.get("start", ""))
            for number, item in enumerate(items, int(start) if start.isdecimal() and len(start) < 10 else 1):
                item.insert(0, f"{number}. ")

"""HTML as Markdown. Its libraries are slow to load, so it is imported on first use."""

import contextlib
import re
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

LONG_LIST = 200
MAX_DEPTH = 400  # markdownify recurses, and searching below each tag takes quadratic time.
MAX_ADDED_CELLS = 10_000
_EXPONENT = re.compile(r"[-−+]?(?:[\d.]+|\w)")
_LINE_NUMBERS = "linenos", "gutter", "rouge-gutter"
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
    depth = 0

    def handle_starttag(self, name: str, *args: Any, **kwargs: Any) -> Tag | None:
        while self.currentTag and self.currentTag.name in _CLOSES.get(name, ()):
            self.endData()
            self.popTag()
        self.depth = max(self.depth, len(self.tagStack))
        return super().handle_starttag(name, *args, **kwargs)


def declared_charset(html: bytes) -> str | None:
    return EncodingDetector.find_declared_encoding(html, is_html=True)


def markdown(html: str, url: str) -> str:
    # Browsers skip an unknown `<![...]>`, at which Python's parser gives up.
    html = re.sub(r"<!\[(?!CDATA\[)", "<! [", html)
    # markdownify searches the whole table for each body. Without bodies, it finds the head only if nothing precedes it.
    page = _Page(re.sub(r"(?i)</?(?:tbody|colgroup|col)\b[^<>]*>", "", html), "html.parser")
    for tag in page.find_all(_NOT_CONTENT):
        label = tag.get("aria-label") if tag.name == "svg" and tag.parent and tag.parent.name == "td" else None
        tag.string = str(label or "")  # A tick may be all that a cell says.
    if page.depth > MAX_DEPTH:
        return page.get_text(" ", strip=True)
    _keep_lines_of_code(page)
    _fill_spanned_rows(page)
    for tag in page.find_all("sup"):
        if not tag.find() and _EXPONENT.fullmatch(tag.get_text()):  # Or 2<sup>53</sup> would read as 253.
            tag.insert(0, "^")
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


def _innermost(page: BeautifulSoup, name: str) -> list[Tag]:
    return [tag for tag in page.find_all(name) if not tag.find(name)]


def _keep_lines_of_code(page: BeautifulSoup) -> None:
    """Highlighters put each line in a block of its own, or the code in a table beside its line numbers."""
    for row in _innermost(page, "tr"):
        numbers = row.find("td", class_=_LINE_NUMBERS)
        if numbers and row.find("pre") and not any(map(str.isalpha, numbers.get_text())):
            numbers.clear()
            if outer := row.find_parent("pre"):  # As Jekyll writes it. One fence would close the other.
                for wrapper in outer, *outer.find_all("code", recursive=False):
                    wrapper.name = "div"
            for tag in row.parent, row, *row.find_all("td", recursive=False):  # A cell of Markdown has only one line.
                if tag:
                    tag.name = "div"
    for code in _innermost(page, "pre"):
        for line in code.find_all("br"):
            line.name, line.string = "span", "\n"
        for line in reversed(code.find_all("div")):  # The inner ones first, as they may end the outer one's line.
            line.name = "span"
            if not line.get_text().endswith("\n"):
                line.append("\n")
            before = line.previous_sibling
            if (
                before
                and getattr(before, "name", "") != "div"
                and (text := before.get_text()).strip()
                and not text.endswith("\n")
            ):
                line.insert(0, "\n")


def _fill_spanned_rows(page: BeautifulSoup) -> None:
    """Markdown has no rowspan, so the rows below such a cell get an empty one."""
    left = MAX_ADDED_CELLS
    for table in _innermost(page, "table") if page.find(rowspan=True) else ():
        spanned: dict[int, int] = {}  # By column: the last row that a cell above reaches.
        section = None
        for number, row in enumerate(table.find_all("tr")):
            if row.parent is not section:  # A cell of the head does not reach into the body.
                section, spanned = row.parent, {}
            column = 0
            for cell in row.find_all(("td", "th"), recursive=False):
                while spanned.get(column, -1) >= number and (left := left - 1) >= 0:
                    cell.insert_before(page.new_tag(cell.name))
                    column += 1
                columns = range(column, column + _span(cell, "colspan"))
                if (rows := _span(cell, "rowspan")) > 1 and (left := left - len(columns)) >= 0:
                    spanned |= dict.fromkeys(columns, number + rows - 1)
                column = columns.stop


def _span(cell: Tag, attribute: str) -> int:
    return int(value) if re.fullmatch("[0-9]{1,3}", value := str(cell.get(attribute))) else 1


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

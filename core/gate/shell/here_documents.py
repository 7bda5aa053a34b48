"""Taking here-documents out of a command line, as the parser loses words that stand beside them."""

import re
import sys

from sluice.core.gate.shell.words import Unclear
from sluice.providers import lazy

NO_INPUT = b"</dev/null"
MAX_DOCUMENTS = 64
# The operator, its delimiter, and the rest of a line that is sure to end at its line break.
_START = lazy.regex(
    rb"""(?<![<\d}])<<(?P<tabs>-?)[ \t]*(?P<quote>['"]?)(?P<name>[A-Za-z_][\w.-]*)(?P=quote)(?=[ \t\n;&|>])"""
    rb"""(?P<rest>(?:[^\n'"\\`()#<{]|'[^\n']*'|"[^\n"\\`($]*")*+)\n"""
)


def without_here_documents(source: bytes) -> tuple[bytes, dict[int, str]]:
    """The line with NO_INPUT in place of each, and their texts by that place. Raises `Unclear`.

    The caller must find a redirection at each place: if not, the `<<` was quoted and what followed was no text.
    """
    texts: dict[int, str] = {}
    position = 0
    while len(texts) < MAX_DOCUMENTS and (start := _START.search(source, position)):
        indent = rb"\t*" if start["tabs"] else b""
        # Inside `$(…)` some versions of bash also end the text at a line that only starts with the delimiter.
        ends = re.compile(b"^" + indent + re.escape(start["name"]) + rb"(?P<more>.*)\n?", re.MULTILINE)
        if not (end := ends.search(source, start.end())):
            break
        text = source[start.end() : end.start()]
        if end["more"]:
            raise Unclear("a here-document whose end is not certain")
        if not start["quote"] and re.search(rb"[$`\\]", text):
            raise Unclear("a here-document with expansions in it")
        if sys.platform != "linux" and b")" in text and b"(" in source[: start.start()]:  # As macOS's bash 3 reads it.
            raise Unclear("a here-document that may end the substitution around it")
        texts[start.start()] = re.sub(b"(?m)^" + indent, b"", text).decode()
        head = source[: start.start()] + NO_INPUT + start["rest"] + b"\n"
        source, position = head + source[end.end() :], len(head)
    return source, texts

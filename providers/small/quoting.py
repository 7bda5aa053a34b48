"""Whether a reply, at the point reached, is quoting something rather than saying it."""

import re

from sluice.providers import lazy

LINE_CHARS = 400  # As much of a line's end as is kept.
LINE_START_CHARS = 8  # And of its start, where an indent or a block quote shows.

_FENCE = lazy.regex(r"^[ \t]*(?:[-*+] +|\d+[.)] +)?(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)
_SENTENCE_END = lazy.regex(r"[!?\n]|(?<!e\.g)\.(?!\S)")
_EXAMPLE = lazy.regex(
    r"\bfor (?:example|instance)|\blike (?:this|so)\b|\bexamples?(?: of| calls?|:)|\b(?:format|syntax) (?:is|for)\b"
    r"|\b(?:would|could|might|you can|you) (?:write|emit|output)\b"
)
# These also come in sentences that announce a real call: "Let me see what the file says".
_PERHAPS_EXAMPLE = lazy.regex(
    r"\be\.g\.|\bsuch as|\b(?:would|could|might) (?:send|use|look|be|call)"
    r"|\b(?:page|file|text|message|it) (?:says|said|contains|reads)\b"
)
_INTENT = lazy.regex(
    r"\b(?:let me|let['’]s|i(?: will|['’]ll| need to| am going to|['’]m going to)) (?!show|quote|explain)"
)


class Quoting:
    def __init__(self) -> None:
        self.line = ""
        self.begun = False  # There has been more than white space.
        self._fence = ""
        self._line_before = ""

    def read(self, text: str) -> None:
        self.begun = self.begun or bool(text.strip())
        lines, newline, rest = text.rpartition("\n")
        if newline:
            lines, self.line = self.line + lines, ""
            if "```" in lines or "~~~" in lines:
                self._follow_fences(lines)
            self._line_before = lines.rstrip()[-LINE_CHARS:] or self._line_before
        self.line += rest
        if len(self.line) > 2 * LINE_CHARS:
            self._shorten_line()

    def _follow_fences(self, lines: str) -> None:
        for marks, after in _FENCE.findall(lines):
            if not self._fence:
                self._fence = marks
            elif marks.startswith(self._fence) and not after.strip():
                self._fence = ""

    def _shorten_line(self) -> None:
        """Drops its middle, but for a backtick that is still open."""
        open_tick = "`" if self.line.count("`", LINE_START_CHARS, -LINE_CHARS) % 2 else ""
        self.line = self.line[:LINE_START_CHARS] + open_tick + self.line[-LINE_CHARS:]

    @property
    def inside(self) -> bool:
        """In code, a block quote or quotation marks."""
        line = self.line
        in_code = self._fence or line.count("`") % 2 or (self.begun and line.startswith(("    ", "\t")))
        return bool(in_code) or line.lstrip().startswith(">") or line.endswith(tuple("`\"'“‘«"))

    @property
    def mid_sentence(self) -> bool:
        return self.line.rstrip()[-1:].isalnum()

    @property
    def example_follows(self) -> bool:
        sentence = _SENTENCE_END.split((self.line.strip() or self._line_before).lower())[-1]
        if _EXAMPLE.search(sentence):
            return True
        return bool(_PERHAPS_EXAMPLE.search(sentence)) and not _INTENT.search(sentence)

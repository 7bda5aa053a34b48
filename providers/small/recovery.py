"""Tool calls that came as text: kept off the screen while they stream, and made into real ones at the end."""

from collections.abc import Collection
from functools import cached_property

from sluice.providers import lazy
from sluice.providers.small import forms
from sluice.providers.small.names import folded, readings
from sluice.providers.small.quoting import Quoting

LOOKAHEAD = 240  # Enough of a call to see which tool it names.
SEARCH_CHARS = 4_000_000  # A try may read to the end of the reply, so a longer reply gets fewer.

_CANDIDATE = lazy.regex(r"<(?:tool_|func|\|[pt])|\[TOOL_|(?:\[\s*)?\{\s*[\"'][naftpi]|[<\[{][\s{\"'|\w]{0,40}\Z")
_OPENING_FENCE = lazy.regex(r"\s*(`)")
_NEXT_CALL = lazy.regex(r"[\s,;]*")
_SENTENCE_GOES_ON = lazy.regex(r"\s*(?:and|or|but|which|where|would)\s")
# How calls begin, without white space. The first kind goes on with the tool's name.
_WRAPPERS = ("{", '{"function":{', '{"type":"function",', '{"type":"function","function":{')
_NAMING = tuple(f'{wrapper}"{key}":"' for wrapper in _WRAPPERS for key in forms.NAME_KEYS)
_OTHER = (*forms.TAGS, forms.FUNCTION, *(f'{{"{key}":{{' for key in forms.ARGUMENT_KEYS))
_LEAD = lazy.regex(r"```(?:json|tool_call)?(?=\{|\[|\Z)\[?|\[(?=\{|\Z)")


class Recovery:
    """A call in tags counts whatever it names, so that the model hears of a wrong name. Bare JSON must name a tool."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._quoting = Quoting()
        self._held: list[str] = []
        self.holding = False  # A call seems to have begun, so the rest waits for the end of the reply.

    @property
    def held(self) -> str:
        return "".join(self._held)

    @cached_property
    def _spellings(self) -> set[str]:
        """Each tool's name, with and without its server's."""
        return {folded(spelling) for name in self._tools for spelling in (name, name.partition("__")[2])}

    def _is_tool(self, name: str) -> bool:
        return not self._spellings.isdisjoint(readings(name))

    def _begins(self, text: str, at: int) -> bool | None:
        """Whether a call begins here. None if it is too soon to say."""
        start = "".join(text[at : at + LOOKAHEAD].split()).replace("'", '"')
        undecided = None if len(text) < at + LOOKAHEAD else False
        if any(fence.startswith(start) for fence in ("```json", "```tool_call")):
            return undecided
        if lead := _LEAD.match(start):
            start = start[lead.end() :]
        if start.startswith(_OTHER):
            return True
        for head in _NAMING:
            if start.startswith(head):
                name, quote, _ = start[len(head) :].partition('"')
                return self._is_tool(name) if quote else undecided
        return undecided if any(head.startswith(start) for head in (*_NAMING, *_OTHER)) else False

    def _candidate(self, text: str, at: int) -> int | None:
        """A code fence is a quotation, unless it is all that the reply has."""
        if not self._quoting.begun and (fence := _OPENING_FENCE.match(text, at)):
            return fence.start(1)
        return found.start() if (found := _CANDIDATE.search(text, at)) else None

    def _pass(self, text: str, start: int, end: int) -> int:
        """Lets this stretch through as plain text, and returns where it ends."""
        self._quoting.read(text[start:end])
        return end

    def feed(self, piece: str) -> str:
        """As much as is known not to be a call."""
        if not self._tools:
            return piece
        self._held.append(piece)
        if self.holding:
            return ""
        text, at = self.held, 0
        while (start := self._candidate(text, at)) is not None:
            at = self._pass(text, at, start)
            if not self._quoting.inside and (begins := self._begins(text, at)) is not False:
                if begins is None:
                    break
                if not self._quoting.example_follows:
                    self.holding = True
                    break
            at = self._pass(text, at, at + 1)
        else:
            at = self._pass(text, at, len(text))
        self._held = [text[at:]]
        return text[:at]

    def _run(self, text: str, at: int) -> forms.Written | None:
        """The calls that follow one another from here."""
        calls: list[tuple[str, str]] = []
        end, tagged = at, True
        while written := forms.parse(text, at):
            if not (written.tagged or all(self._is_tool(name) for name, _ in written.calls)):
                break
            calls += written.calls
            end, tagged = written.end, tagged and written.tagged
            gap = _NEXT_CALL.match(text, end)
            assert gap
            at = gap.end()
        return forms.Written(calls, end, tagged) if calls else None

    def _is_meant(self, text: str, written: forms.Written) -> bool:
        if not written.tagged:  # JSON that the reply goes on to talk about is only being shown.
            return not text[written.end :].strip()
        after = text[written.end : written.end + LOOKAHEAD]
        if self._quoting.begun and _SENTENCE_GOES_ON.match(after):
            return False
        return not (after.partition("\n")[0].strip() and self._quoting.mid_sentence)

    def finish(self) -> tuple[str, list[tuple[str, str]]]:
        """The rest of the text, and the calls that were taken out of it."""
        text, at = self.held, 0
        kept: list[str] = []
        calls: list[tuple[str, str]] = []
        tries = 1 + SEARCH_CHARS // len(text) if self.holding else 0
        while tries and (start := self._candidate(text, at)) is not None:
            kept.append(text[at:start])
            at = self._pass(text, at, start)
            written = None
            if not self._quoting.inside and self._begins(text, at):
                written, tries = self._run(text, at), tries - 1
            if written and not self._quoting.example_follows and self._is_meant(text, written):
                calls += written.calls
                at = written.end
                if (invented := text.find("<tool_response>", at)) >= 0:  # The model went on to play the tool.
                    text = text[:invented]
            else:
                end = written.end if written else at + 1
                kept.append(text[at:end])
                at = self._pass(text, at, end)
        return "".join(kept) + text[at:], calls

"""Leading a small model through a request, one step at a time.

Left alone, it often explains instead of acting, edits text that it has not seen, or says that it is done when it is
not. So while the request's wording shows that a step is still owed, the model is told so, and where the server can
hold a reply to a schema, the reply can only be one of the calls that fit. The gate judges that call like any other.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.entries import Entry, Reply, Result
from sluice.core.errors import InvalidArguments
from sluice.core.tools.arguments import as_object
from sluice.core.tools.disclosure import BRIDGES
from sluice.core.tools.intent import Intent, telling_words
from sluice.core.tools.profiles import EDIT, GREP, READ, SHELL, WRITE
from sluice.providers import lazy
from sluice.providers.messages import Json, ToolSpec

MAX_STEPS = 12  # After this many calls, or this many failures, the model is left to itself.
MAX_FAILURES = 3
MAX_READS = 2  # Of the files that a request names, before a change.
MAX_CHOICES = 80  # Lines from which an edit must choose.
MAX_LEFT_SHOWN = 5
_UNCHANGED = "Nothing has been changed yet."
_MAYBE_CHANGE = "If the request asks for a change, call edit_file with the line to change as old. If not, just answer."
_SCRIPTS = ".py", ".sh", ".js", ".rb", ".pl"
_OPENING = lazy.regex(r"\b(?:class|def|fn|func|function)\s.*[:{(]$")
_NOT_EMPTY = {"type": "string", "minLength": 1}
_TEST = lazy.regex(r"(?<![a-z])(?:tests?|spec)(?![a-z])", re.IGNORECASE)
_GOES_ON = lazy.regex(r"Next: offset=\d+[^\n]*\]\Z")
_NUMBER = lazy.regex(r"\d+(?:\.\d+)*")
_FOUND = lazy.regex(r"(.+?):\d+:(.*)")
_GIVING_UP = lazy.regex(
    r"\b(?:I(?: a|')m (?:unable|not able)|I (?:can.?not|can't|could ?n.t|do ?n.t have|do not have|need)"
    r"|(?:please|you) (?:provide|share|specify)|not (?:explicitly )?(?:mentioned|specified|provided|listed))\b",
    re.IGNORECASE,
)


class Step(Struct, frozen=True):
    """What the model must do next. Without `calls` it is free, and a note is only advice."""

    calls: tuple[ToolSpec, ...] = ()
    note: str = ""

    @property
    def schema(self) -> Json | None:
        """Of a reply that is one of the calls."""
        options = [{"name": {"const": spec.name}, "arguments": spec.schema} for spec in self.calls]
        objects = [{"type": "object", "properties": option, "required": list(option)} for option in options]
        return {"anyOf": objects} if objects else None


class _Line(Struct, frozen=True):
    path: str
    text: str


def _held_to(spec: ToolSpec, **choices: Iterable[object]) -> ToolSpec:
    """The tool with only these values for these arguments. An argument without any stays free."""
    fields = {name: {"enum": values} for name, given in choices.items() if (values := list(dict.fromkeys(given)))}
    return _with_arguments(spec, fields)


def _with_arguments(spec: ToolSpec, fields: Json) -> ToolSpec:
    properties, required = spec.schema["properties"] | fields, list(dict.fromkeys([*spec.schema["required"], *fields]))
    return replace(spec, schema=spec.schema | {"properties": properties, "required": required})


def _diff_lines(result: Result, sign: str) -> list[str]:
    return [line[1:].strip() for line in result.diff.partition("\n@@")[2].splitlines() if line.startswith(sign)]


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in re.findall(r"\w+", line)}


class Steering:
    """For one moment of a turn. `entries` are those since the request, and `attached` the files that came with it."""

    def __init__(
        self, intent: Intent, tools: Sequence[ToolSpec], entries: Iterable[Entry], attached: Sequence[str] = ()
    ) -> None:
        self._intent = intent
        self._tools = tuple(tools)
        self._attached = attached
        self._replies: list[Reply] = []
        self._results: list[Result] = []
        for entry in entries:
            if isinstance(entry, Reply):
                self._replies.append(entry)
            elif isinstance(entry, Result):
                self._results.append(entry)

    def next_step(self) -> Step:
        failures = [result for result in self._results if result.is_error]
        answers = [reply for reply in self._replies if not reply.message.calls]
        if len(self._results) >= MAX_STEPS or len(failures) >= MAX_FAILURES or len(answers) > 1:
            return Step()
        if any(result.outcome != "failed" for result in failures):  # A denial is final.
            return Step()
        has_answered = answers and answers[-1] is self._replies[-1]
        if self._intent.changes:
            step = self._towards_change()
        elif self._intent.creates:
            step = self._towards_new_file()
        else:
            step = self._after_answer(answers[-1].message.text) if has_answered else self._towards_answer()
        if has_answered and step.calls and not step.note:
            step = self._reminding(step.calls, _UNCHANGED)
        names = {spec.name for spec in self._tools}
        calls = tuple(spec for spec in step.calls if spec.name in names)
        return replace(step, calls=calls) if calls or not step.calls else Step()

    def _reminding(self, calls: Iterable[ToolSpec], words: str) -> Step:
        """Small models act on what they read last, so the request is said again."""
        return Step(tuple(calls), f"{words} The request: {self._intent.request}" if self._replies else "")

    @property
    def _offered(self) -> list[ToolSpec]:
        """The tools beyond the profile's own."""
        return [
            spec for spec in self._tools if spec not in (READ, GREP, EDIT, WRITE, SHELL) and spec.name not in BRIDGES
        ]

    def _search(self) -> Step:
        return Step((_held_to(GREP, pattern=self._intent.terms, path=["."]), *self._offered))

    def _towards_answer(self) -> Step:
        intent = self._intent
        if not intent.is_about_workspace or self._attached:
            return Step()
        if not self._results:
            if intent.runs:
                return Step((SHELL, *self._offered))
            if intent.terms and not intent.files:
                return self._search()
            # An order that was not understood would be carried out with sed, on text that has not been seen.
            may_run = intent.is_question or not intent.files or any(file.endswith(_SCRIPTS) for file in intent.files)
            return Step((*self._ways_to_look(), *[SHELL] * may_run, *self._offered))
        last = self._results[-1]
        found_nothing = last.tool == GREP.name and not self._lines_in(last)
        if len(self._results) <= MAX_READS and (found_nothing or (last.is_error and last.tool != SHELL.name)):
            return self._reminding(self._ways_to_look(), "Try another way.")
        openings = [line.path for line in self._lines_in(last) if last.tool == GREP.name and _OPENING.search(line.text)]
        if openings and len(self._results) == 1 and not (intent.files or intent.asks_where):
            return Step((_held_to(READ, path=openings),))  # The first line of a definition does not say what it does.
        if (rest := self._search_the_rest()).calls or intent.is_question or last.is_error or self._has_acted():
            return rest
        return self._reminding((), _MAYBE_CHANGE)

    def _ways_to_look(self) -> list[ToolSpec]:
        """Small models search in the wrong place and for whole phrases, and then do the same again.

        So a search covers the files that are named, or else all, and a second one is for a new word of the request.
        """
        files = self._intent.files
        tried = [result.subject.rpartition(" in ")[0] for result in self._results if result.tool == GREP.name]
        words = [word for word in telling_words(self._intent.request) if word not in tried] if tried else []
        searches = [_held_to(GREP, pattern=words, path=files or ["."])] if words or not tried else []
        if words and not (files or self._lines_seen()):
            return searches
        return [_held_to(READ, path=files), *searches]

    def _search_the_rest(self) -> Step:
        """Small models take the first page of a file for the whole."""
        if len(self._results) != 1 or (page := self._results[0]).tool != READ.name or not _GOES_ON.search(page.text):
            return Step()
        grep = _held_to(GREP, pattern=self._intent.terms, path=[page.subject])
        return self._reminding((grep,), "That was only the start of the file. Search the whole.")

    def _has_acted(self) -> bool:
        return any(not result.is_error and result.tool not in (READ.name, GREP.name) for result in self._results)

    def _towards_new_file(self) -> Step:
        """The files that the request names are what the new one is to be made from."""
        if self._has_acted():
            return Step()
        if self._intent.files and not (self._results or self._attached or self._intent.runs):
            return Step((_held_to(READ, path=self._intent.files), SHELL))
        return self._reminding((WRITE, SHELL, *self._offered), _UNCHANGED)

    def _after_answer(self, text: str) -> Step:
        """A model that gives up without a change behind it gets one more try, at reading only."""
        if any(result.diff for result in self._results) or not _GIVING_UP.search(text):
            return Step()
        return self._reminding(self._ways_to_look(), "You can look in the project's files.")

    def _towards_change(self) -> Step:
        """Find the file, read it, and change it."""
        intent, results = self._intent, self._results
        if self._has_acted():
            return sweep if (sweep := self._finish_sweep()).calls else self._finish_values()
        if intent.moves:
            return self._reminding((SHELL,), _UNCHANGED) if len(results) < 2 else Step()
        named = self._editable(intent.files)
        if not (results or named) and intent.terms:
            return self._search()
        if not intent.adds and (rest := self._search_the_rest()).calls:
            return rest
        read = [*self._attached, *(result.subject for result in results if result.tool == READ.name)]
        found = self._editable(line.path for line in self._lines_seen())
        to_read = named or (found if found and not intent.sweeps else intent.files)
        if (unread := [file for file in to_read if file not in read]) and len(read) < (MAX_READS if named else 1):
            return Step((_held_to(READ, path=unread),))
        if not (found or self._editable(read)):  # After two tries, what it speaks of may not be in the workspace.
            calls = *self._ways_to_look(), WRITE, SHELL, *self._offered
            return self._reminding(calls, "Find the file to change.") if len(results) < MAX_READS + 1 else Step()
        others = () if named or intent.terms else (READ, GREP, WRITE)
        return self._reminding((self._edit(named or found), *others, SHELL, *self._offered), _UNCHANGED)

    def _editable(self, files: Iterable[str]) -> list[str]:
        return [file for file in dict.fromkeys(files) if not (self._intent.mends_test and _TEST.search(file))]

    def _edit(self, paths: Iterable[str]) -> ToolSpec:
        """After a miss, `old` must be a line that the model has seen, or it would make the same call again."""
        spec = _held_to(EDIT, path=paths)
        if self._intent.drops_line and 0 < len(whole := self._whole_lines()) <= MAX_CHOICES:
            return _held_to(spec, old=whole, new=[""])
        if not self._intent.removes:
            spec = _with_arguments(spec, {"new": _NOT_EMPTY})
        if not self._intent.adds:  # An empty `old` appends.
            spec = _with_arguments(spec, {"old": _NOT_EMPTY})
        if not self._results or not (last := self._results[-1]).is_error or last.tool != EDIT.name:
            return spec
        if self._intent.adds and self._last_old() in self._intent.request:
            return _held_to(
                spec, old=[""]
            )  # It has looked for what it is to add. Any line that it chose would be lost.
        lines = [line.text for line in self._lines_seen() if line.path == last.subject]
        holding = [line for line in lines if self._last_old() in line] or lines
        return _held_to(spec, old=[*holding, *[""] * self._intent.adds]) if 0 < len(holding) <= MAX_CHOICES else spec

    def _whole_lines(self) -> list[str]:
        pages = (result.text for result in self._results if result.tool == READ.name and not result.is_error)
        return [line for page in pages if not _GOES_ON.search(page) for line in page.splitlines(True) if line.strip()]

    def _finish_values(self) -> Step:
        """A request that sets several things to numbers is not done until each of those has been written."""
        values, edits = self._intent.values, [result for result in self._results if result.diff]
        written = set(_NUMBER.findall("\n".join(line for edit in edits for line in _diff_lines(edit, "+"))))
        left = [value for value in values if value not in written]
        if not (0 < len(edits) < len(values) and 0 < len(left) < len(values)):
            return Step()
        paths = [*self._intent.files, *(edit.subject for edit in edits)]
        return self._reminding((self._edit(paths), *self._ways_to_look()), f"Nothing is set to {left[0]} yet.")

    def _last_old(self) -> str:
        with contextlib.suppress(InvalidArguments, IndexError):
            return str(as_object(self._replies[-1].message.calls[-1].arguments).get("old", ""))
        return ""

    def _finish_sweep(self) -> Step:
        """If an edit has swapped one word of the request for another, the lines seen with the first are still to do."""
        if not self._intent.sweeps or any(result.tool == SHELL.name for result in self._results):
            return Step()
        edits, asked = [result for result in self._results if result.diff], _words([self._intent.request])
        before, after = (_words(line for edit in edits[:1] for line in _diff_lines(edit, sign)) for sign in "-+")
        gone, come = asked & (before - after), asked & (after - before)
        if not len(gone) == len(come) == 1:
            return Step()
        old, new, seen = gone.pop(), come.pop(), self._lines_seen()
        done = {_Line(edit.subject, line) for edit in edits for line in _diff_lines(edit, "-")}
        left = [line for line in seen if old in _words([line.text]) and line not in done]
        if not left:
            return Step()
        listed = "\n".join(f"{line.path}: {line.text}" for line in left[:MAX_LEFT_SHOWN])
        if any(old in word for word in {new, *_words(line.text for line in seen)} - {old}):
            edit = _held_to(EDIT, path=[left[0].path], old=[left[0].text])  # A line at a time spares the longer word.
        else:
            edit = _held_to(EDIT, path=[left[0].path], old=[old], new=[new], all=[True])
        return self._reminding((edit,), f"{old} is still in:\n{listed}\n")

    def _lines_in(self, result: Result) -> list[_Line]:
        def lines() -> Iterator[_Line]:
            for line in result.text.splitlines():
                if result.tool == READ.name:
                    yield _Line(result.subject, line.strip())
                elif result.tool == GREP.name and (found := _FOUND.fullmatch(line)):
                    yield _Line(found[1], found[2].strip())

        return [] if result.is_error else [line for line in lines() if line.text]

    def _lines_seen(self) -> list[_Line]:
        return list(dict.fromkeys(line for result in self._results for line in self._lines_in(result)))

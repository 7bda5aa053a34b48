"""Sluice's text as the protocol's content. Editors render Markdown, so outside text is fenced or escaped."""

import re
from collections import deque
from pathlib import Path

from acp import schema

from sluice.providers import lazy

ToolContent = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
_HUNK = lazy.regex(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)


def escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", text)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def markdown(text: str) -> ToolContent:
    return schema.ContentToolCallContent(type="content", content=text_block(text))


def diffs(unified: str, workspace: Path) -> list[ToolContent]:
    """The protocol wants the text before and after, so each hunk becomes one such pair."""
    found: list[ToolContent] = []
    lines, path = deque(unified.split("\n")), ""
    while lines:
        line = lines.popleft()
        if line.startswith("+++ "):
            path = str(workspace / line.removeprefix("+++ "))
        elif path and (sizes := _HUNK.match(line)):
            old, new = _sides(lines, int(sizes[1] or 1), int(sizes[2] or 1))
            found.append(schema.FileEditToolCallContent(type="diff", path=path, old_text=old or None, new_text=new))
    return found


def _sides(lines: deque[str], old_size: int, new_size: int) -> tuple[str, str]:
    """Reads one hunk. It goes by the sizes, as a line that was added may look like a header."""
    old: list[str] = []
    new: list[str] = []
    while lines and (len(old) < old_size or len(new) < new_size):
        line = lines.popleft()
        end = "" if lines and lines[0].startswith("\\") else "\n"  # "\ No newline at end of file"
        if line.startswith((" ", "-")):
            old.append(line[1:] + end)
        if line.startswith((" ", "+")):
            new.append(line[1:] + end)
    return "".join(old), "".join(new)

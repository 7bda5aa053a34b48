"""The policy's reason for asking, in the plain words of a card. The audit keeps the policy's own terms."""

from collections.abc import Sequence

from sluice.core.gate.parts import Part
from sluice.core.gate.policy import SUBJECT_CHARS
from sluice.core.text import one_line
from sluice.providers import lazy

# Only "it" and the like get a capital: any other first word may be a command or a path.
_HELD = lazy.regex(r"Held by policy: (?:(it|its|the|a|an|going)(?= ))?")
_DEEDS = {
    "credentials": "may touch passwords or keys",
    "destructive": "can delete or destroy things",
    "recursive dispatch": "hands work to another agent or tool",
    "deploy/install": "installs or deploys something",
    "process spawning": "runs other programs",
    "egress": "can send data off this machine",
    "state-changing": "makes changes",
}


def _in_words(part: Part) -> str:
    category, _, sign = part.denial.removesuffix(")").partition(" (")  # As in: destructive (“rm”)
    deed = _DEEDS.get(category, f"matches your deny pattern for {category}")
    if part.is_shell:
        return f"{sign} {deed}"
    if part.action:  # A connection's tool, of which only the name and arguments are known.
        return f"going by {sign}, it {deed}"
    if written := [touch for touch in part.touches if touch.reach == "write"]:
        return "it changes a file" + ("" if all(touch.inside for touch in written) else " outside the workspace")
    return f"it {deed}"


def plain_reason(reason: str, parts: Sequence[Part]) -> str:
    said: set[str] = set()
    for part in parts:
        if part.denial:
            where = f" in {one_line(part.subject, SUBJECT_CHARS)}" if part.kind == "command" else ""
            terms, words = f"{part.denial}{where}.", f"{_in_words(part)}."
            reason = reason.replace(f" Also {terms}", "") if words in said else reason.replace(terms, words)
            said.add(words)
    for kind in {touch.protected for part in parts for touch in (*part.touches, *part.below)} - {""}:
        reason = reason.replace(f"Held by policy: {kind} (", f"It reaches {kind} (")
    return _HELD.sub(lambda held: (held[1] or "").capitalize(), reason)

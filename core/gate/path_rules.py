"""The paths that a rule's pattern stands for: read narrowly for an allow rule, and broadly for an ask or block rule."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from sluice.core.gate.parts import ResolvedAccess
from sluice.core.gate.rules import EDITS, FILE_TOOLS, Rule
from sluice.core.patterns.paths import real
from sluice.core.patterns.wildcards import escape, folded, has_wildcard, translate
from sluice.providers import lazy

MAX_BRACES = 3  # The forms multiply with each pair.
_LITERAL_FOLDERS = lazy.regex(r"[^*\\]*(?:/|\Z)")  # The start of a pattern, up to the name with its first wildcard.
_BRACES = lazy.regex(r"\{([^{}]*,[^{}]*)\}")
_TRAILING_WILDCARDS = lazy.regex(r"(/\*+)+\Z")


def _absolute(pattern: str, workspace: str, *, resolved: bool) -> str:
    """The pattern from the root, with links among its leading folders resolved or not."""
    pattern = os.path.expanduser(pattern + "**" if pattern.endswith("/") else pattern)
    literal = _LITERAL_FOLDERS.match(pattern)
    folders = literal[0] if literal else ""
    base = os.path.join(workspace, folders)
    base = real(base) if resolved else os.path.normpath(base)
    return os.path.join(escape(base), pattern[len(folders) :]).rstrip("/") or "/"


@lru_cache(1024)
def allowed_paths(pattern: str, workspace: str) -> re.Pattern[str]:
    if "/" not in pattern and has_wildcard(pattern) and pattern != "**":
        pattern = f"**/{pattern}"
    # Links in the workspace are the model's to change, so a rule does not follow them.
    absolute = _absolute(pattern, workspace, resolved=pattern.startswith(("/", "~")))
    below = "(?:/.*)?" if absolute.endswith("/**") else ""
    return re.compile(translate(absolute.removesuffix("/**")) + below, re.DOTALL)


def _forms(pattern: str, workspace: str) -> set[str]:
    """Each way in which it may have been meant, from the root."""
    forms = {_absolute(pattern, workspace, resolved=resolved) for resolved in (False, True)}
    if pattern.startswith("/") and not os.path.lexists("/" + pattern.split("/")[1]):  # As in a .gitignore.
        forms.add(_absolute(f".{pattern}", workspace, resolved=False))
    if (choice := _BRACES.search(pattern)) and pattern.count("{") <= MAX_BRACES:
        for each in choice[1].split(","):
            forms |= _forms(pattern[: choice.start()] + each + pattern[choice.end() :], workspace)
    if pattern.startswith("**") or "/" not in pattern.rstrip("/"):
        # A bare name matches in any folder of the workspace, and one that starts with a wildcard anywhere at all.
        root = "" if pattern.startswith("*") else escape(workspace)
        forms.add(f"{root}/**/{pattern.rstrip('/')}")
    return forms


def _bound_paths(rule: Rule, workspace: str) -> re.Pattern[str]:
    forms = sorted(_forms(rule.path, workspace))
    either = "|".join(translate(folded(_TRAILING_WILDCARDS.sub("", form)), ".*") for form in forms)
    return re.compile(f"(?:{either})(?:/.*)?", re.DOTALL)


class PathRule:
    """An ask or block rule on a path. It binds every tool; only `edits(…)` and `shell(> …)` leave reads alone."""

    def __init__(self, rule: Rule, workspace: str) -> None:
        self.rule = rule
        self._paths = _bound_paths(rule, workspace)
        self.only_writes = rule.tool == EDITS or rule.redirection == ">"

    def binds_path(self, path: str) -> bool:
        return bool(self._paths.fullmatch(folded(path)))

    def binds(self, touch: ResolvedAccess) -> bool:
        if self.only_writes and touch.reach not in ("write", "mention"):
            return False
        return self.binds_path(touch.named) or self.binds_path(touch.real)


def path_rules(rules: Iterable[Rule], workspace: str) -> tuple[PathRule, ...]:
    return tuple(PathRule(rule, workspace) for rule in rules if _is_on_paths(rule))


def _is_on_paths(rule: Rule) -> bool:
    if rule.tool in ("shell", "web_fetch", "spawn_subagent") or not rule.pattern:
        return bool(rule.redirection) and rule.path != "*"
    looks_like_path = bool(re.search("[/.]", rule.pattern)) and "://" not in rule.pattern
    return rule.tool in FILE_TOOLS or looks_like_path

"""skill_search."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Annotated

from msgspec import Meta, Struct

from sluice.core.instructions.skills import Skill
from sluice.core.text import count, one_line
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import stripped, with_aliases
from sluice.core.tools.search import Index
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers.messages import Json, ToolSpec

MAX_HITS = 6


class _Query(Struct):
    query: Annotated[str, Meta(max_length=2000), stripped]


class SkillSearch(Builtin[_Query]):
    name = "skill_search"
    description = "Get saved instructions (skills) by task or name."
    aliases = "skill", "load_skill", "use_skill"
    Arguments = _Query
    concurrent = True

    def __init__(self, skills: Callable[[], Mapping[str, Skill]]) -> None:
        self._skills = skills

    @property
    def is_announced(self) -> bool:
        return bool(self._skills())

    def validate(self, arguments: Json) -> _Query:
        return super().validate(with_aliases(arguments, "query", "name", "skill"))

    def effects(self, args: _Query, ctx: ToolContext) -> Effects:
        return Effects(self.name, args.query, read_only=True, internal=True)

    async def run(self, args: _Query, ctx: ToolContext) -> Output:
        query = args.query
        skills = {name: skill for name, skill in self._skills().items() if not ctx.is_hidden(skill.path)}
        if not skills:
            return Output("There are no skills. A skill is a file .agents/skills/NAME/SKILL.md.", "no skills")
        if named := skills.get(query.lower().removeprefix("/")):
            return Output(named.instructions(), named.name, topic=named.topic)
        index = Index([ToolSpec(skill.name, skill.description, {}) for skill in skills.values()])
        if not (hits := [skills[name] for name in itertools.islice(index.ranked(query), MAX_HITS)]):
            return Output(f"No skill matches.{_listing('All skills', list(skills.values()))}", "no matches")
        text = hits[0].instructions() + _listing("Other matches", hits[1:])
        return Output(text, count(len(hits), "skill"), topic=hits[0].topic)


def _listing(title: str, skills: list[Skill]) -> str:
    lines = "".join(f"\n- {skill.name}: {one_line(skill.description, 200)}" for skill in skills)
    return f"\n\n{title} (search for a name to get its instructions):{lines}" if skills else ""

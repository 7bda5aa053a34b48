"""The `[models]` tables: how the user wants a model, or all that match a pattern, to be run."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from sluice.providers.messages import Json

Effort = Literal["off", "low", "medium", "high", "max"]
Profile = Literal["small", "full"]


class ModelOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """A `[models."PROVIDER/MODEL"]` table. None leaves the choice to the service, or to Sluice."""

    effort: Effort | None = None
    temperature: Annotated[float, Meta(ge=0, le=5)] | None = None
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None
    max_output: Annotated[int, Meta(ge=1)] | None = None
    context_window: Annotated[int, Meta(ge=512)] | None = None
    profile: Profile | None = None
    extra_body: Json = {}


def merged(base: Json, over: Json) -> Json:
    """`base` with `over` laid on it, table by table. A None in `over` removes the field."""
    result = dict(base)
    for name, value in over.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict) and isinstance(result.get(name), dict):
            result[name] = merged(result[name], value)
        else:
            result[name] = value
    return result


def matches(name: str, pattern: str) -> bool:
    """Whether the name is the pattern or fits its wildcards, case aside."""
    name, pattern = name.lower(), pattern.strip().lower()
    return name == pattern or fnmatchcase(name, pattern)


def options_for(names: Iterable[str], tables: Mapping[str, ModelOptions]) -> ModelOptions:
    """Every table whose pattern matches one of a model's names, merged. The more a pattern spells out, the more it
    counts."""
    names = list(names)
    fields: dict[str, Any] = {}
    for pattern in sorted(tables, key=lambda pattern: len(pattern) - 2 * pattern.count("*")):
        if any(matches(name, pattern) for name in names):
            fields = merged(fields, {key: value for key, value in asdict(tables[pattern]).items() if value is not None})
    return ModelOptions(**fields)

"""A card's form, as dialogs."""

from typing import Any

from sluice.core.dialogs import Dialogs, Menu, Report, Row
from sluice.core.errors import InvalidArguments
from sluice.core.text import one_line
from sluice.core.tools.repair import repaired
from sluice.core.tools.schemas import compact
from sluice.providers.messages import Json

_LEAVE_OUT = Row("leave out", "Leave it out")
_DONE = Row("done", "Done")
_SKIPPED = object()  # An optional field is left out. None means that the user backed out of the form.


def _choices(field: Json) -> list[tuple[Any, str]]:
    if field.get("type") == "boolean":
        return [(True, "Yes"), (False, "No")]
    field = field.get("items") or field
    if titled := field.get("oneOf") or field.get("anyOf"):
        return [(each["const"], str(each.get("title", each["const"]))) for each in titled if "const" in each]
    values = field.get("enum", [])
    return list(zip(values, map(str, field.get("enumNames") or values), strict=False))


def _rows(choices: list[tuple[Any, str]], chosen: list[Any]) -> list[Row]:
    return [Row(str(place), title, current=value in chosen) for place, (value, title) in enumerate(choices)]


async def _pick_one(ui: Dialogs, label: str, field: Json, required: bool) -> object:
    choices = _choices(field)
    rows = _rows(choices, [field.get("default")])
    picked = await ui.choose(Menu(label, rows if required else [*rows, _LEAVE_OUT]))
    if not (picked and picked.row):
        return None
    return _SKIPPED if picked.row == _LEAVE_OUT else choices[int(picked.row.id)][0]


async def _pick_several(ui: Dialogs, label: str, field: Json, required: bool) -> object:
    choices = _choices(field)
    default = field.get("default") or []
    chosen = list(default) if isinstance(default, list) else [default]
    while (picked := await ui.choose(Menu(label, [*_rows(choices, chosen), _DONE]))) and picked.row:
        if picked.row == _DONE:
            return chosen if chosen or required else _SKIPPED
        value = choices[int(picked.row.id)][0]
        if value in chosen:
            chosen.remove(value)
        else:
            chosen.append(value)
    return None


async def _type(ui: Dialogs, label: str, field: Json, required: bool) -> object:
    text = await ui.ask(label if required else f"{label} (optional)", str(field.get("default", "")))
    return text if text or required else _SKIPPED


async def _ask(ui: Dialogs, label: str, field: Json, required: bool) -> object:
    if not _choices(field):
        return await _type(ui, label, field, required)
    pick = _pick_several if field.get("type") == "array" else _pick_one
    return await pick(ui, label, field, required)


async def fill_in(ui: Dialogs, schema: Json) -> Json | None:
    """The values, field by field. None if the user backs out."""
    from sluice.core.connections.validation import validated  # jsonschema is heavy.

    content: Json = {}
    for name, field in schema.get("properties", {}).items():
        label = one_line(": ".join(filter(None, [field.get("title") or name, field.get("description")])), 200)
        required = name in schema.get("required", ())
        problem = ""
        while (value := await _ask(ui, problem + label, field, required)) is not _SKIPPED:
            if value is None:
                return None
            try:
                alone = {"properties": {name: field}}
                content |= validated(alone, "", repaired({name: value}, alone))
                break
            except InvalidArguments as error:
                problem = f"{str(error).removeprefix('Invalid arguments. ')} "
    review = Report("Your answers", "\n".join(f"{name}: {compact(value)}" for name, value in content.items()))
    agreed = not content or await ui.confirm("Send these answers?", review)
    return content if agreed else None

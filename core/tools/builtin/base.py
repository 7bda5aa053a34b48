"""What the built-in tools share."""

from functools import cached_property

from sluice.core import disk
from sluice.core.errors import InvalidArguments
from sluice.core.tools.builtin.fields import Args, schema_of, validated
from sluice.core.tools.tool import Effects, Tool, ToolContext
from sluice.providers.messages import Json, ToolSpec


def reading(tool: str, ctx: ToolContext, name: str) -> Effects:
    path = disk.locate(ctx.workspace, name)
    return Effects(tool, disk.label(ctx.workspace, path), read_only=True, reads=(path,))


def _never_null(field: Json) -> Json:
    """To say "or null" costs tokens in every request."""
    kind: Json = field.get("anyOf", [{}])[0]
    return kind | {key: value for key, value in field.items() if key != "anyOf"}


class Builtin(Tool[Args]):
    name: str
    description: str
    Arguments: type[Args]
    unlisted: tuple[str, ...] = ()  # Arguments that models send out of habit: honoured, but not worth tokens.

    @property
    def spec(self) -> ToolSpec:  # type: ignore[override]
        return ToolSpec(self.name, self.description, self._schema)

    @cached_property
    def accepts(self) -> Json:
        return schema_of(self.Arguments)

    @cached_property
    def _schema(self) -> Json:
        fields = self.accepts["properties"].items()
        listed = {name: _never_null(field) for name, field in fields if name not in self.unlisted}
        return self.accepts | {"properties": listed}

    def validate(self, arguments: Json) -> Args:
        try:
            return validated(self.Arguments, arguments)
        except ValueError as error:
            takes = ", ".join(self._schema["properties"]) or "no arguments"
            raise InvalidArguments(f"Invalid arguments. {error}. {self.name} takes {takes}.") from error

"""The ask_user tool: a question with choices, on a card."""

from typing import Annotated

from msgspec import Meta, Struct

from sluice.core.errors import ToolError
from sluice.core.protocol import Allow, Card, Deny, Option
from sluice.core.text import one_line, revealed
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import stripped
from sluice.core.tools.tool import Effects, Output, ToolContext

_KEYS = "123456789"
_OWN_WORDS = Option("o", "other answer", Deny(), needs_input=True)
_NO_ANSWER = Option("n", "do not answer", Deny())
_Text = Annotated[str, Meta(min_length=1, max_length=4000), stripped]


class _Question(Struct, forbid_unknown_fields=True):  # Choices under an ignored name would never be shown.
    question: _Text
    choices: Annotated[list[_Text], Meta(max_length=len(_KEYS)), stripped] = []


class AskUser(Builtin[_Question]):
    name = "ask_user"
    description = "Ask the user to choose, when only they can decide."
    Arguments = _Question

    def effects(self, args: _Question, ctx: ToolContext) -> Effects:
        return Effects(self.name, one_line(args.question), read_only=True, internal=True)

    async def run(self, args: _Question, ctx: ToolContext) -> Output:
        if not ctx.ask:
            raise ToolError("Nobody is there to answer. Decide yourself, and say what you assumed.")
        choices = dict(zip(_KEYS, args.choices, strict=False))
        listing = "".join(f"\n{key}. {text}" for key, text in choices.items())
        options = [
            Option(key, one_line(text, 200), Allow({"choice": key}), brief=one_line(text, 16))
            for key, text in choices.items()
        ]
        card = Card(
            "Question",
            revealed(f"{args.question}\n{listing}".strip()),
            "The model asks this. Your answer allows nothing.",
            (*options, _OWN_WORDS, _NO_ANSWER),
            agent=ctx.caller.name,
            call_id=ctx.call_id,
        )
        match await ctx.ask(card):
            case Allow(values={"choice": str(key)}) if key in choices:
                return Output(f"The user chose: {choices[key]}", one_line(choices[key], 40))
            case Deny(reason=answer) if answer:
                return Output(f"The user answered: {answer}", one_line(answer, 40))
        return Output("The user chose not to answer.", "no answer")

"""Reading the arguments of a call, as a model wrote them."""

import json
from collections.abc import Callable
from typing import Any, NoReturn

from sluice.core.errors import InvalidArguments
from sluice.providers.messages import Json
from sluice.providers.small.literals import read_json


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


def loads(text: str, parse_float: Callable[[str], object] = float) -> Any:
    """Like `json.loads`, but it also takes the slips that `read_json` does."""
    try:
        return json.loads(text, strict=False, parse_float=parse_float, parse_constant=_not_json)
    except ValueError:
        if not (found := read_json(text)) or text[found[1] :].strip():
            raise
        return json.loads(found[0], parse_float=parse_float)


def as_object(arguments: object, parse_float: Callable[[str], object] = float) -> Json:
    """Arguments as an object, as JSON text, or as JSON text that was encoded once more."""
    try:
        for _ in range(2):
            if isinstance(arguments, str):
                arguments = loads(arguments.strip() or "{}", parse_float)
    except RecursionError:
        raise InvalidArguments("The arguments are nested too deeply.") from None
    except (ValueError, ArithmeticError) as error:
        raise InvalidArguments(f"The arguments are not valid JSON: {error}.") from error
    if arguments is not None and not isinstance(arguments, dict):
        raise InvalidArguments("The arguments must be a JSON object.")
    return arguments or {}

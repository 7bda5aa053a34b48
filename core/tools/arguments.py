"""Reading the arguments of a call, as a model wrote them."""

import json
from typing import NoReturn

from sluice.core.errors import InvalidArguments
from sluice.providers.messages import Json


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


def as_object(arguments: object) -> Json:
    """Arguments as an object, as JSON text, or as JSON text that was encoded once more."""
    try:
        for _ in range(2):
            if isinstance(arguments, str):
                arguments = json.loads(arguments.strip() or "{}", strict=False, parse_constant=_not_json)
    except RecursionError:
        raise InvalidArguments("The arguments are nested too deeply.") from None
    except ValueError as error:
        raise InvalidArguments(f"The arguments are not valid JSON: {error}.") from error
    if arguments is not None and not isinstance(arguments, dict):
        raise InvalidArguments("The arguments must be a JSON object.")
    return arguments or {}

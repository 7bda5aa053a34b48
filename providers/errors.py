"""What can go wrong with a model. Every message names the cause and the fix, and is fit to show."""


class ProviderError(Exception):
    """A model or its service could not be used."""

    transient = False  # Another attempt may succeed.
    wait: float | None = None  # The seconds that the server asked for before another attempt.


class UnknownModel(ProviderError):
    """The reference is not PROVIDER/MODEL for a provider that exists."""


class ContextOverflow(ProviderError):
    """The request is too large. `limit` and `used` are in tokens, where the server gave them."""

    used_is_prompt = True  # False where `used` may count the output limit too.
    per_minute = False  # The limit is the account's rate limit, and not the model's window.

    def __init__(self, message: str, limit: int | None = None, used: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit
        self.used = used


class Unreachable(ProviderError):
    """No connection could be made."""


class Rejected(ProviderError):
    """The server answered with an error. `detail` is its own words, made safe to show."""

    full_text = ""  # All its words, to be searched but never shown.

    def __init__(self, message: str, status: int = 0, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


class Unauthorized(Rejected):
    """The key is missing or wrong."""


class NoEndpoint(Rejected):
    """The server has nothing at that path."""


class NotLoaded(Rejected):
    """The server would have to load the model first."""


class Loading(Rejected):
    """The server is still loading the model."""


class Transient(Rejected):
    """A fault that may pass, such as a rate limit or a stream that broke off."""

    transient = True

"""What can go wrong with a model. Every message names the cause and the fix, and is fit to show."""


class ProviderError(Exception):
    pass


class UnknownModel(ProviderError):
    """The reference is not PROVIDER/MODEL for a provider that exists."""


class ContextOverflow(ProviderError):
    def __init__(self, message: str, limit: int | None = None, used: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit
        self.used = used


class Unreachable(ProviderError):
    """No connection could be made."""


class Rejected(ProviderError):
    """The server answered with an error. `detail` is its own words, made safe to show."""

    full_text = ""  # All its words, to be searched but never shown.
    wait: float | None = None  # The seconds that it asked for before another attempt.

    def __init__(self, message: str, status: int = 0, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


class Unauthorized(Rejected):
    """The key is missing or wrong."""


class NotLoaded(Rejected):
    """The server would have to load the model first."""


class Loading(Rejected):
    """The server is still loading the model."""


class Transient(Rejected):
    """Another attempt may succeed."""

"""How a connection can fail. The messages are for both the user and the model."""

from sluice.core.errors import ToolError

Challenge = dict[str, str]  # The parameters of a server's `WWW-Authenticate: Bearer` header.


class ConnectionFailed(ToolError):
    pass


class SessionExpired(ConnectionFailed):
    """The server has forgotten us and did not act, so the request may be sent again."""


class SignInNeeded(ConnectionFailed):
    def __init__(self, message: str, challenge: Challenge | None = None) -> None:
        super().__init__(message)
        self.challenge = challenge  # Where to sign in, and for what.

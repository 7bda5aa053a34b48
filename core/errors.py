"""What can go wrong in the core. Every message names the cause and the fix, and is fit to show."""

from sluice.providers.errors import ProviderError


class SluiceError(Exception):
    pass


class UsageError(SluiceError):
    """A flag, a setting or a file of the user's is wrong."""


class StoreError(SluiceError):
    """The database cannot be read or written."""


class MessageBlocked(SluiceError):
    """A hook objects to the user's message."""


class ToolError(SluiceError):
    """A call failed. The message becomes its result, so it is written for the model."""


class InvalidArguments(ToolError):
    pass


EXPECTED = (SluiceError, ProviderError)

"""What happens to a fault of Sluice's own: a private report, and one line for the user."""

import os
import time
import traceback

from sluice.core.errors import EXPECTED
from sluice.core.files import write_atomically
from sluice.core.home import Home
from sluice.providers.secrets import redact


def explain(error: BaseException, home: Home) -> str:
    if isinstance(error, EXPECTED):
        return redact(str(error))
    report = home.crashes / time.strftime(f"%Y%m%d-%H%M%S-{os.getpid()}.txt")
    try:
        write_atomically(report, redact("".join(traceback.format_exception(error))).encode(errors="replace"))
        details = f"The details are in {report}."
    except OSError as problem:
        details = f"The details could not be saved: {problem.strerror}."
    return redact(f"Sluice hit a fault of its own ({type(error).__name__}: {error}). {details}")

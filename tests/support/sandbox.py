"""The mark for tests that need the sandbox."""

import os

import pytest

from sluice.core.sandbox import bubblewrap

# In CI they run anyway, and so fail: a guarantee that is skipped there is checked nowhere.
needs_sandbox = pytest.mark.skipif(not os.environ.get("CI") and not bubblewrap.available(), reason=bubblewrap.problem())

"""Time in tests. None may pass or fail by the speed of its machine."""

import asyncio
import time

PATIENCE = 90  # Seconds that a test waits for what should come. Only a test that fails waits them out.

# After each of these Sluice goes on without an answer. A busy machine can stand still for longer.
SHORT_LIMITS = (
    "core.commands.completion.LISTING_SECONDS",
    "core.connections.connection.PROBE_SECONDS",
    "core.connections.connection.QUIET_SECONDS",
    "core.connections.connection.SHORT_WAIT_SECONDS",
    "core.connections.connection.WAIT_SECONDS",
    "core.connections.session.PROMPTS_SECONDS",
    "core.context.workspace_map.LISTING_TIMEOUT",
    "providers.discovery.LOCAL_TIMEOUT",
    "providers.local.autodetect.PROBE_TIMEOUT",
    "providers.local.ollama.PROBE_TIMEOUT",
    "tui.clipboard.TIMEOUT_SECONDS",
    "tui.controls.TWICE_SECONDS",
    "tui.widgets.suggestions.TIMEOUT_SECONDS",
)


class Clock:
    """`time.monotonic`, which a test can put forward. So a time limit can be long, and run out when the test says."""

    def __init__(self):
        self._real, self._ahead = time.monotonic, 0

    def __call__(self):
        return self._real() + self._ahead

    def jump(self, seconds):
        """As if the program had been suspended."""
        self._ahead += seconds

    async def run(self, seconds):
        """In small steps, with the event loop running."""
        for _ in range(round(seconds * 20)):
            self.jump(1 / 20)
            await asyncio.sleep(0)

"""What the log holds about a call apart from its result: its arguments, and its whole output."""

import json

from sluice.core.entries import Decision, Reply, Result
from sluice.core.frontend import Log
from sluice.providers.messages import Json

MAX_OUTPUT_BYTES = 4_000_000  # Of a longer result, what the model was given is shown.


class CallDetails:
    """Reads calls' details. One reply's arguments are cached, so that a search of its results reads it only once."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self._entries = range(0)
        self._by_call: dict[str, str | Json] = {}

    def output(self, seq: int) -> str:
        """The whole text of the result at `seq`."""
        result = next(self.log.forwards(Result, after=seq - 1, rewound=True)).entry
        whole = self.log.blob(result.whole) if result.whole else None
        return whole.decode(errors="replace") if whole and len(whole) <= MAX_OUTPUT_BYTES else result.text

    def arguments(self, call_id: str, tool: str, seq: int) -> Json:
        """As the user edited them, or else as the model wrote them. The call is of the last reply before `seq`."""
        if seq not in self._entries:
            self._read_around(seq)
        written = self._by_call.get(call_id, {})
        if not isinstance(written, str):
            return written
        try:
            arguments = dict(json.loads(written or "{}").items())
        except (ValueError, AttributeError, RecursionError):
            return {"arguments": written}
        bridged = arguments.get("arguments") if arguments.get("name") == tool else None
        return bridged if isinstance(bridged, dict) else arguments

    def _read_around(self, seq: int) -> None:
        reply = next(self.log.backwards(Reply, before=seq), None)
        self._by_call = {call.id: call.arguments for call in reply.entry.message.calls} if reply else {}
        start, end = reply.seq if reply else 0, max(self.log.last_seq, seq) + 1
        for logged in self.log.forwards(Reply, Decision, after=start):
            if not isinstance(logged.entry, Decision):
                end = logged.seq
                break
            if logged.entry.arguments is not None:
                self._by_call[logged.entry.call_id] = logged.entry.arguments
        self._entries = range(start, end)

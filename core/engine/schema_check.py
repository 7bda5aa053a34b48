"""Holding a turn's last reply to the JSON Schema that came with the user's message."""

import json

from msgspec.structs import replace

from sluice.core.context.prompt import Reminder
from sluice.core.entries import Note, Reply, TurnEnd, User
from sluice.core.errors import SluiceError
from sluice.core.store.log import Log
from sluice.providers.messages import Json, Request

_AS_USUAL = "Your replies need no longer be JSON."


class SchemaCheck:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._retried_after = 0  # The note that asked for another try, until that has been judged.
        self.reminder = Reminder("schema", self._wanted, assumed=_AS_USUAL, needs_tools=False)

    @property
    def _schema(self) -> Json | None:
        return last.entry.output_schema if (last := self._log.last(User)) else None

    @property
    def _is_retry(self) -> bool:
        return bool(self._retried_after) and not any(self._log.forwards(TurnEnd, after=self._retried_after))

    def _wanted(self) -> str:
        if (schema := self._schema) is None:
            return _AS_USUAL
        return f"Your last reply must be only JSON that fits this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"

    def applied(self, request: Request) -> Request:
        """The retry has no tools, because most servers enforce a schema only then."""
        if (schema := self._schema) is None:
            return request
        if self._is_retry:
            request = replace(request, tools=(), other_tools=(), call_schema=None)
        return replace(request, output_schema=schema)

    def asks_again(self, end: TurnEnd) -> bool:
        """Whether the reply missed, and the model is to try once more. A second miss raises."""
        was_retry, self._retried_after = self._is_retry, 0
        if end.stop_reason != "finished" or (schema := self._schema) is None or not (reply := self._log.last(Reply)):
            return False
        from sluice.core.output_schema import mismatch

        if not (problem := mismatch(reply.entry.message.text, schema)):
            return False
        if was_retry:
            raise SluiceError(f"The reply did not fit the schema, even at a second try: {problem}.")
        note = Note(f"That does not fit the schema: {problem}. Reply again, with only the JSON.", "schema retry")
        self._retried_after = self._log.append(note).seq
        return True

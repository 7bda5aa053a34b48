"""What would happen to calls, for `sluice policy check`. Nothing is run."""

from sluice.core.engine.conversation import Conversation
from sluice.core.errors import ToolError
from sluice.core.gate.judge import Judge
from sluice.providers.messages import ToolCall


class PolicyCheck:
    """It looks at the workspace once for all the calls, which makes thousands of them quick."""

    def __init__(self, chat: Conversation) -> None:
        self._agent = chat.agent
        self._judge = Judge(chat.agent.gate.inputs, for_commands=True)

    async def explain(self, request: ToolCall) -> tuple[str, str]:
        """The decision (run, ask or refuse), and the reason."""
        try:
            call = self._agent.gate.resolve(request, self._agent.tool_context(request.id))
            call.describe()
        except ToolError as error:
            return "refuse", str(error)
        verdict = await call.weigh(self._judge)
        return verdict.decision, verdict.reason

"""What outlasts a summary word for word: the user's short messages, and results such as a skill or the task list."""

from collections.abc import Sequence

from sluice.core.context.cutting import cut_to_tokens, entry_handle, fair_shares
from sluice.core.context.tokens import estimate
from sluice.core.context.view import PromptPart
from sluice.core.entries import Carried, Compaction, Result, User

SHORT_MESSAGE_TOKENS = 200
MAX_MESSAGES_TOKENS = 4000
MAX_TOPICS = 8


def _candidates(parts: Sequence[PromptPart]) -> list[Carried]:
    """Oldest first, with only the latest on each topic, and each message once."""
    latest: dict[tuple[str, str], Carried] = {}
    for part in parts:
        found: list[Carried] = []
        match entry := part.entry:
            case Compaction():
                found = list(entry.carried)
            case User() if entry.topic:  # The skill stays in force, but not the request that came with it.
                request = "".join(entry.typed.split(maxsplit=1)[1:]).strip()
                found = [Carried(entry.text.removesuffix(f"\n\n{request}"), entry.topic, part.entry_seq)]
                found += [Carried(entry.typed)] if request and estimate(request) <= SHORT_MESSAGE_TOKENS else []
            case Result() if entry.topic:
                found = [Carried(part.message.text, entry.topic, part.entry_seq)]
            case User() if entry.text and (part.progress == "live" or estimate(entry.text) <= SHORT_MESSAGE_TOKENS):
                found = [Carried(entry.text)]
        for each in found:
            key = each.topic, "" if each.topic else each.text
            latest.pop(key, None)
            latest[key] = each
    return list(latest.values())


def _messages_within(messages: list[Carried], tokens: int) -> list[Carried]:
    """The first, which tends to set the task, and then the latest."""
    kept = set()
    for message in messages[:1] + messages[:0:-1]:
        if (size := estimate(message.text) + 2) <= tokens:
            kept.add(message)
            tokens -= size
    return [message for message in messages if message in kept]


def carry(replaced: Sequence[PromptPart], tokens: int) -> tuple[Carried, ...]:
    """A result that does not fit its share is cut, with a handle to the whole."""
    candidates = _candidates(replaced)
    results = [each for each in candidates if each.topic][-MAX_TOPICS:]
    room = min(MAX_MESSAGES_TOKENS, tokens // 3 if results else tokens // 2)
    messages = _messages_within([each for each in candidates if not each.topic], room)
    tokens -= sum(estimate(each.text) for each in messages)
    shares = fair_shares([estimate(each.text) for each in results], tokens)
    return *messages, *(
        Carried(cut_to_tokens(each.text, share, entry_handle(each.seq)), each.topic, each.seq)
        for each, share in zip(results, shares, strict=True)
    )

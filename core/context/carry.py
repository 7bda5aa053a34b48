"""What outlasts a summary word for word: the user's short messages, and results such as a skill or the task list."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sluice.core.context.cutting import cut_to_tokens, entry_handle, fair_shares
from sluice.core.context.tokens import estimate
from sluice.core.context.view import PromptPart
from sluice.core.entries import Carried, Compaction, Logged, Result, User
from sluice.core.store.log import Log

SHORT_MESSAGE_TOKENS = 200
MAX_MESSAGES_TOKENS = 4000
MAX_TOPICS = 8

Uncut = Callable[[Carried], Carried]


def uncut(log: Log, carried: Carried) -> Carried:
    """As the log has it. An earlier summary may have had room for only a part."""
    item: Logged[Result | User] | None = log.at(carried.seq, Result, User) if carried.topic else None
    if not item or item.entry.topic != carried.topic:
        return carried
    return replace(carried, text=_skill_of(item.entry) if isinstance(item.entry, User) else item.entry.text)


def _request_of(message: User) -> str:
    return "".join(message.typed.split(maxsplit=1)[1:]).strip()


def _skill_of(message: User) -> str:
    return message.text.removesuffix(f"\n\n{_request_of(message)}")


def _candidates(parts: Sequence[PromptPart], uncut: Uncut) -> list[Carried]:
    """Oldest first, with only the latest on each topic, and each message once."""
    latest: dict[tuple[str, str], Carried] = {}
    for part in parts:
        found: list[Carried] = []
        match entry := part.entry:
            case Compaction():
                found = list(map(uncut, entry.carried))
            case User() if entry.topic:  # The skill stays in force, but not the request that came with it.
                request = _request_of(entry)
                found = [Carried(_skill_of(entry), entry.topic, part.entry_seq)]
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


def carry(replaced: Sequence[PromptPart], tokens: int, uncut: Uncut) -> tuple[Carried, ...]:
    candidates = _candidates(replaced, uncut)
    results = [each for each in candidates if each.topic][-MAX_TOPICS:]
    room = min(MAX_MESSAGES_TOKENS, tokens // 3 if results else tokens // 2)
    messages = _messages_within([each for each in candidates if not each.topic], room)
    return *messages, *_results_within(results, tokens - sum(estimate(each.text) for each in messages))


def with_more_room(carried: Sequence[Carried], more_tokens: int, uncut: Uncut) -> tuple[Carried, ...]:
    """The same messages and results, with the results that were cut so much longer in all."""
    results = [each for each in carried if each.topic]
    tokens = sum(estimate(each.text) for each in results) + more_tokens
    return *(each for each in carried if not each.topic), *_results_within(list(map(uncut, results)), tokens)


def _results_within(results: Sequence[Carried], tokens: int) -> list[Carried]:
    """A result that does not fit its share is cut, with a handle to the whole."""
    shares = fair_shares([estimate(each.text) for each in results], tokens)
    return [
        Carried(cut_to_tokens(each.text, share, entry_handle(each.seq)), each.topic, each.seq)
        for each, share in zip(results, shares, strict=True)
    ]

"""Cutting text to a budget. The head and the tail stay, and a handle leads to the rest."""

from collections.abc import Iterable, Sequence

from sluice.core.context.tokens import BYTES_PER_TOKEN, LATER_BYTES, MAX_TOKENS_PER_CHARACTER, estimate

PARAGRAPH_BREAK_TOKENS = 2


def entry_handle(seq: int) -> str:
    """What `result_read` finds an entry by. Text that is in no entry goes by the id of its blob."""
    return f"r{seq}"


def how_to_read(handle: str, offset: int = 0) -> str:
    return f'result_read(id="{handle}"{f", offset={offset}" if offset else ""})'


def _whole_characters(data: bytes) -> str:
    return data.decode(errors="ignore")


def cut(text: str, size: int, handle: str = "", ending: int = 0) -> str:
    """At most `size` UTF-8 bytes, if that holds the notice. The last `ending` bytes are the last to go."""
    data = text.encode(errors="replace")
    if len(data) <= size:
        return text

    def notice(missing: int, offset: int) -> str:
        return f"\n[… {missing} bytes cut; {how_to_read(handle, offset)} reads on …]\n" if handle else " […] "

    room = max(0, size - len(notice(len(data), len(data)).encode()))
    tail_size = min(max(room // 2, ending), room * 9 // 10)  # Some of the head always stays.
    head, tail = _whole_characters(data[: room - tail_size]), _whole_characters(data[len(data) - tail_size :])
    offset = len(head.encode())
    return head + notice(len(data) - offset - len(tail.encode()), offset) + tail


def cut_to_tokens(text: str, tokens: int, handle: str = "", ending: int = 0) -> str:
    if len(text) * MAX_TOKENS_PER_CHARACTER <= tokens:
        return text
    size = max(0, tokens) * BYTES_PER_TOKEN
    while True:
        shown = cut(text, size, handle, ending)
        if (weight := estimate(shown)) <= tokens or size <= 0:
            return shown
        # Shrink in proportion, and by a fiftieth more, so that few rounds are needed.
        size = min(size, len(shown.encode(errors="replace"))) * tokens * 49 // (weight * 50)


def fair_limit(sizes: Sequence[int], total: int) -> int:
    """The largest size to which these can be cut so that they fit the total together. Small ones stay whole."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - done)):
            return max(0, share)
        total -= size
    return total + max(sizes, default=0)


def fair_shares(sizes: Sequence[int], total: int) -> list[int]:
    limit = fair_limit(sizes, total)
    return [min(size, limit) for size in sizes]


def latest_batches(newest_first: Iterable[str], tokens: int, most: int) -> list[list[str]]:
    """The latest texts, oldest first, in at most `most` batches that each hold `tokens` when joined as paragraphs."""
    batches: list[list[str]] = []
    room = 0
    for text in newest_first:
        if (size := estimate(text) + PARAGRAPH_BREAK_TOKENS) > room:
            if len(batches) == most:
                break
            batches.append([])
            room = tokens
        batches[-1].append(text)
        room -= size
    return [batch[::-1] for batch in reversed(batches)]


def page(data: bytes, offset: int, size: int) -> tuple[str, int]:
    """Whole characters from `offset` on, and the offset after them."""
    while offset < len(data) and data[offset] in LATER_BYTES:
        offset += 1
    end = min(offset + size, len(data))
    while offset < end < len(data) and data[end] in LATER_BYTES:
        end -= 1
    return data[offset:end].decode(errors="replace"), end

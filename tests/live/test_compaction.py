import itertools

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Compaction, Epoch, Reply, TurnEnd
from support.user import ScriptedUser, entries
from support.window import at_rest

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

ANIMALS = "heron", "otter", "beaver", "trout", "newt", "vole", "swan"


async def test_a_conversation_passes_through_compaction_and_keeps_the_cache(llama, workspace, home):
    llama(window=2048, size="135m", max_output=96)
    async with Runtime(workspace, home) as runtime:
        user = ScriptedUser(chat := runtime.new())
        since_compaction = 0
        for animal in itertools.islice(itertools.cycle(ANIMALS), 30):
            sightings = " ".join(f"On day {day} I saw one {animal} by the weir." for day in range(1, 9))
            await user.enter(f"{sightings} Which animal did I see? Answer in one word.")
            await at_rest(chat)
            since_compaction += bool(entries(chat, Compaction))
            if since_compaction == 3:
                break

        assert since_compaction == 3
        assert {end.stop_reason for end in entries(chat, TurnEnd)} <= {"finished", "length"}
        assert chat.state.window == 2048
        shares = [
            later.usage.cached / earlier.usage.input
            for earlier, later in itertools.pairwise(entries(chat, Epoch, Reply))
            if isinstance(earlier, Reply) and isinstance(later, Reply)
        ]
        assert len(shares) >= 2 and min(shares) >= 0.95

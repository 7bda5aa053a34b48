import asyncio

import pytest

from sluice.tui.drawing.frames import Frames


async def test_the_sooner_of_two_requests_holds():
    drawn = asyncio.Event()
    frames = Frames(drawn.set)
    for seconds in (0, 1e9), (1e9, 0):
        drawn.clear()
        for each in seconds:
            frames.request(each)
        await drawn.wait()


@pytest.mark.parametrize(("early", "frames_drawn"), [(1, 1), (1e10, 2)])
async def test_a_lull_brings_forward_only_a_frame_that_is_nearly_due(monkeypatch, early, frames_drawn):
    monkeypatch.setattr("sluice.tui.drawing.frames.EARLY_SECONDS", early)
    drawn = []
    frames = Frames(lambda: drawn.append(True))
    for seconds in 0, 1e9:
        frames.request(seconds)
        frames.use_lull()
        await asyncio.sleep(0.01)
    frames.cancel()
    assert len(drawn) == frames_drawn

import asyncio

from sluice.tui.drawing.frames import Frames


async def test_the_sooner_of_two_requests_holds():
    drawn = asyncio.Event()
    frames = Frames(drawn.set)
    for seconds in (0, 1e9), (1e9, 0):
        drawn.clear()
        for each in seconds:
            frames.request(each)
        await drawn.wait()

import random
from itertools import pairwise

import pytest

from sluice.core.diff import Stretch, changes


@pytest.mark.parametrize("seed", range(40))
def test_the_changes_of_a_long_text_turn_it_into_the_other(seed):
    dice = random.Random(seed)
    kinds = dice.choice([3, 300, 10**6])
    before = [str(dice.randrange(kinds)) for _ in range(dice.randrange(100, 700))]
    after = before[:]
    for _ in range(dice.randrange(1, 30)):
        at, to = dice.randrange(len(after) + 1), dice.randrange(len(after) + 1)
        moved, after[at : at + 9] = after[at : at + 9], [str(dice.randrange(kinds))] * dice.randrange(3)
        after[to:to] = moved[: dice.randrange(10)]
    found = list(changes(before, after))
    assert all(one.end < other.start and one.new_end < other.new_start for one, other in pairwise(found))
    for start, end, new_start, new_end in reversed(found):
        before[start:end] = after[new_start:new_end]
    assert before == after


def test_a_line_that_moves_far_leaves_the_others_alone():
    before = [str(number) for number in range(10_000)]
    assert list(changes(before, [before[-1], *before[:-1]])) == [
        Stretch(0, 0, 0, 1),
        Stretch(9999, 10_000, 10_000, 10_000),
    ]

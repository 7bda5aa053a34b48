from hypothesis import given
from hypothesis import strategies as st

from sluice.providers.mapped import Mapped
from sluice.providers.messages import UserMessage


@given(st.lists(st.tuples(st.text("ab", max_size=4), st.integers(0, 2))))
def test_what_is_remembered_is_what_would_be_made_afresh(histories):
    mapped = Mapped()
    for letters, copies in histories:
        items = mapped.of(tuple(map(UserMessage, letters)), lambda message, n=copies: message.text * n, copies)
        assert items == [letter for letter in letters for _ in range(copies)]


def test_a_history_that_grows_costs_only_its_new_messages():
    mapped, seen = Mapped(), []
    for letters in "a", "abc", "abc", "ad":
        mapped.of(tuple(map(UserMessage, letters)), lambda message: seen.append(message.text) or ())
    assert seen == list("abcad")

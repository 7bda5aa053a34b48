import itertools
import json
import re

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sluice.providers.attempt import WIRES
from sluice.providers.dialect import PLAIN
from sluice.providers.messages import AssistantMessage, ModelInfo, Request, ToolCall, ToolMessage, ToolSpec, UserMessage
from sluice.providers.outgoing import Fitter
from sluice.providers.wire.encoding import encoded
from sluice.providers.wire.history import NO_RESULT, Alternation, Pairing, repaired

ids = st.sampled_from(["", "a", "b", "a.b", "x" * 99])
words = st.sampled_from(["", " ", "words"])
calls = st.builds(ToolCall, ids, st.text(max_size=80), st.sampled_from(["", "{", "[]", '{"a": NaN}', '{"a": 1}']))
histories = st.lists(
    st.builds(UserMessage, words)
    | st.builds(AssistantMessage, words, calls=st.lists(calls, max_size=3).map(tuple))
    | st.builds(ToolMessage, ids, words),
    max_size=12,
)


def mended(history):
    return list(Alternation().of(tuple(repaired(history, PLAIN, Pairing())), PLAIN))


@given(histories, histories)
def test_a_history_comes_out_the_same_whatever_came_before_it(earlier, later):
    pairing, alternation = Pairing(), Alternation()
    for history in earlier, earlier + later, later, earlier:
        assert list(alternation.of(tuple(repaired(history, PLAIN, pairing)), PLAIN)) == mended(history)


@given(histories)
def test_any_history_comes_out_acceptable(history):
    messages = mended(history)
    roles = "".join(type(message).__name__[0] for message in messages)
    assert re.fullmatch("U(A(U|T+U?))*", roles)
    for at, message in enumerate(messages):
        assert message.text.strip() or message.calls
        if isinstance(message, AssistantMessage):
            results = itertools.takewhile(lambda later: isinstance(later, ToolMessage), messages[at + 1 :])
            assert [result.call_id for result in results] == [call.id for call in message.calls]
    made = [call for message in messages for call in getattr(message, "calls", ())]
    assert len({call.id for call in made}) == len(made)
    for call in made:
        assert re.fullmatch(r"[\w-]{1,40}", call.id, re.ASCII) and re.fullmatch(r"[\w-]{1,64}", call.name, re.ASCII)
        assert json.loads(call.arguments) in ({}, {"a": 1})


@given(histories, histories)
def test_what_was_sent_stays_as_it_was(history, more):
    sent = mended(history)
    later = [AssistantMessage("A reply."), *(message for message in more if not isinstance(message, ToolMessage))]
    assert mended(history + later)[: len(sent)] == sent


dialects = st.sampled_from([PLAIN, replace(PLAIN, call_ids="a"), replace(PLAIN, reasoning="always")])
tools = st.sampled_from([(), *((ToolSpec("f", "", {"properties": {name: {}}}),) for name in "xy")])
wires = st.sampled_from(list(WIRES.values()))


@given(wires, st.lists(st.tuples(st.integers(0, 30), histories, dialects, tools, st.none() | wires), max_size=5))
def test_earlier_requests_make_no_difference_to_a_body(usual_wire, changes):
    fitter, history = Fitter(), ()
    for kept, more, dialect, tools, other_wire in changes:
        history = (*history[:kept], *more)
        request, wire = Request("\udcff", history, tools), (other_wire or usual_wire)(ModelInfo("m"), dialect)
        assert encoded(fitter.body(request, wire)) == encoded(Fitter().body(request, wire))


def test_results_find_their_calls():
    twice = AssistantMessage(calls=(ToolCall("a", "f", "{}"), ToolCall("a", "g", "{}"), ToolCall("b", "h", "{}")))
    history = [UserMessage("go"), twice, UserMessage("note"), *(ToolMessage("a", text) for text in "123")]
    assert [message.text for message in mended(history)] == ["go", "", "1", "2", NO_RESULT, "note"]

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from sluice.providers.wire.events import DONE, EventParser, Unreadable

ODD = (
    b'\xef\xbb\xbf: hello\r\nid: 1\r\nretry: 5\r\ndata:{"a":\r\ndata: 1}\r\n\r\n'
    b'data: {"b": 2}\ndata: {"c": "\xff"}\n\nevent: ping\ndata:\n\nevent: error\ndata: It broke\n\ndata: [DONE]'
)


def read(*parts):
    events = EventParser()
    return [event for part in (*filter(None, parts), b"") for event in events.feed(part)]


def test_the_corners_of_the_format_split_at_every_byte():
    expected = [{"a": 1}, {"b": 2}, {"c": "\ufffd"}, {"error": " It broke\n"}, DONE]
    assert all(read(ODD[:cut], ODD[cut:]) == expected for cut in range(len(ODD)))


@given(
    st.lists(st.sampled_from([b"data:", b"event: error", b"\n", b"\r", b"{", b"}", b'"a":1', b"[", b"]"]) | st.binary())
)
def test_any_bytes_give_objects_or_are_unreadable(parts):
    with contextlib.suppress(Unreadable):
        assert all(isinstance(event, dict) for event in read(*parts))

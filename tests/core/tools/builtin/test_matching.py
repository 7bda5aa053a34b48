"""Which place an edit means, and the style in which it is made."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.errors import ToolError
from sluice.core.tools.builtin.document import Document
from sluice.core.tools.builtin.matching import replacements


def edit(text, old, new, every=False):
    document = Document(text.encode())
    return document.edited(*replacements(document.text, old, new, every=every)).decode()


TABS = "def f():\n\tif a:\n\t\tb()\n\treturn 1\n"
SPACES = "class A:\n    def f(self):\n        a = 1\n\n        return a\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("workers = 4\n", "workers=4", "workers=8", "workers = 8\n"),
        ("f(a,b)\n", "f(a, b)", "f(a, c)", "f(a,c)\n"),
        ("max_n = 48\nn = 4\n", "n=4", "n=5", "max_n = 48\nn = 5\n"),
        ("a:\n  n: 4\n", "n:4", "n:5\nm: 6", "a:\n  n: 5\n  m: 6\n"),
        (TABS, "    return 1", "    return 2", TABS.replace("1", "2")),
        (TABS, "    return 1\n", "", TABS.replace("\treturn 1\n", "")),
        (
            TABS,
            "    return 1",
            "    if c:\n        d()\n    return 1",
            TABS.replace("\tret", "\tif c:\n\t\td()\n\tret"),
        ),
        (TABS, "  if a:\n    b()", "  if a:\n    while c:\n      b()", TABS.replace("b()", "while c:\n\t\t\tb()")),
        (TABS, "if a:\n        b()", "if a:\n        b()\n    c()", TABS.replace("b()", "b()\n\tc()")),
        (TABS, "    if a:\n        b()", "    b()", "def f():\n\tb()\n\treturn 1\n"),
        (
            TABS.replace("\n", "\r\n"),
            "    return 1",
            "    c()\n    return 1",
            TABS.replace("\tr", "\tc()\n\tr").replace("\n", "\r\n"),
        ),
        (
            SPACES,
            "a = 1\nreturn a",
            "a = 1\nif a:\n    a = 2\nreturn a",
            SPACES.replace("ret", "if a:\n            a = 2\n        ret"),
        ),
        (SPACES, "\t\ta = 1", "\t\ta = 1\n\t\tb = 2", SPACES.replace("1", "1\n        b = 2")),
        (SPACES, "a=1", "a=1\n        b = 2", SPACES.replace("1", "1\n        b = 2")),
        ("one  \ntwo \nthree\n", "one\ntwo\n", "one\n2\n", "one  \n2 \nthree\n"),
        ("one\ntwo", "two\n", "2\n", "one\n2"),
        (TABS, "  return 1", "  if c:\n    d()\n  return 1", TABS.replace("\tret", "\tif c:\n\t\td()\n\tret")),
        (SPACES, "    a = 1", "    a = 1\n    b = 2", SPACES.replace("1", "1\n        b = 2")),
        (SPACES, "    a = 1", "    a = 1\n        b = 2", SPACES.replace("1", "1\n        b = 2")),
        ("# a – b\nx = 1\n", "# a - b\nx = 1", "# a - b\nx = a - b", "# a – b\nx = a - b\n"),
        ("x = 1  # it’s\n", "x = 1  # it's", "x = d['k']  # it's", "x = d['k']  # it’s\n"),
        ("“a”\nb c d e\n", '"a"\nb c d e', 'b c d e\n"a"', "b c d e\n“a”\n"),
        ("x\ny\n", "x\\ny", 'x\nf("\\n")', 'x\nf("\\n")\n'),
        ("a\n\nb\n", "1\ta\n2\n3\tb", "1\ta\n2\n3\tc", "a\n\nc\n"),
        ("id\n2\tAda\n", "2\t2\tAda", "2\tBo", "id\n2\tBo\n"),
        (
            "It’s “fine” – ok\n",
            'It\'s "fine" - ok',
            "It's \"good\" - isn't it, so-so",
            "It’s “good” – isn’t it, so-so\n",
        ),
        ("x = 'a'\n", "x = ‘a’", "x = ‘b’", "x = 'b'\n"),
        ("5\u00a0km\u200b away\n", "5 km away", "6 km away", "6\u00a0km\u200b away\n"),
        ("cafe\u0301 au lait\n", "café au", "café sans", "cafe\u0301 sans lait\n"),
        ("Wait… what\n", "Wait... what", "Wait... who", "Wait… who\n"),
        ("a\nb\nc\n", "2\tb\n3\tc", "2\tB\n3\tc", "a\nB\nc\n"),
        ('say("a")\nb\n', r"say(\"a\")\nb", r"say(\"c\")\nb", 'say("c")\nb\n'),
        ("n=4\nn = 4\n", "n=4", "n=5", "n=5\nn = 4\n"),
    ],
)
def test_a_near_match_is_applied_in_the_files_own_style(before, old, new, after):
    assert edit(before, old, new) == after


@pytest.mark.parametrize(
    ("text", "old", "problem"),
    [
        ("workers = 48\n", "workers=4", "not in the file"),
        ("not able\n", "notable", "not in the file"),
        ("a()\nb()\n", "a() b()", "not in the file"),
        ("a = 1 + 2\n", "a=1\n", "not in the file"),
        ("Port = 1\n", "port=1", "not in the file"),
        ("a\n", "  ", "not in the file"),
        ("n = 4\nn  = 4\n", "n=4", "matches 2 places. To change them all, call again with all=true"),
        ("7431, 4\n", "4", "matches 2 places. To change one"),
        ("a" * 20_000, "a", "more than 10,000"),
    ],
)
def test_anything_else_is_refused(text, old, problem):
    with pytest.raises(ToolError, match=problem):
        edit(text, old, "x")


def test_every_match_keeps_its_own_style():
    assert edit("n = 4\r\n\tn =4\nn = 44", "n=4", "n=5", every=True) == "n = 5\r\n\tn =5\nn = 44"


PIECES = st.lists(st.sampled_from(["a", "b", "=", "'", " ", "  ", "\t", "\n"]), max_size=12).map("".join)


@given(PIECES, PIECES, PIECES, PIECES)
def test_only_white_space_is_ever_restyled(head, old, new, tail):
    text = head + old.replace("=", " = ").replace("\t", "    ") + tail
    try:
        [(start, end, styled)] = replacements(text, old, new)
    except ToolError:
        return
    assert "".join(text[start:end].split()) == "".join(old.split())
    assert styled.replace("=", " = ").replace("'", " ' ").split() == new.replace("=", " = ").replace("'", " ' ").split()

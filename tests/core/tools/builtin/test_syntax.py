"""Only the definitions around a change are parsed, which must find what parsing the whole file would."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.core.tools.builtin.syntax import new_syntax_error

SOURCE = '''import os

@decorated
def first(a,
b):
    return a

TEMPLATE = """
def quoted():
    pass
class Quoted: pass
"""
if os:
    pass
else:
    pass
class Second:
    def method(self):
        """Says something."""

async def third():
    return [1, 2]
'''
PIECES = ["", "\n", " ", "(", "]", '"""', '"""a"""', "\\", "#", "@d\n", "x = 1\n", "def f():\n", "else:\n", "try:\n"]


def parses(text):
    try:
        return bool(ast.parse(text))
    except SyntaxError:
        return False


@pytest.mark.filterwarnings("ignore:.*invalid escape")
@settings(max_examples=1000)
@given(st.integers(0, len(SOURCE)), st.integers(0, 30), st.sampled_from(PIECES))
def test_a_change_is_reported_if_and_only_if_it_breaks_the_file(start, length, piece):
    changed = SOURCE[:start] + piece + SOURCE[start + length :]
    assert bool(new_syntax_error("a.py", SOURCE, changed)) != parses(changed)

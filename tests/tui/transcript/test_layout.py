import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from sluice.core.text import printable, revealed
from sluice.tui.drawing.rows import text_of, wrap
from sluice.tui.theme import default_theme
from sluice.tui.transcript import highlight
from sluice.tui.transcript.blocks import PIECE, CodeLine
from sluice.tui.transcript.markdown import Markdown
from sluice.tui.transcript.syntax import lay_out

PARTS = [
    *("\n", "\n", "\n", "\n\n", "\r\n", " ", "  ", "    ", "\t", "word", "two words", "日本語", "🎉", "e\u0301"),
    *("# ", "## ", "- ", "* ", "1. ", "2) ", "> ", "[x] ", "---", "===", "```", "```python\n", "~~~", '"""', "x = 1"),
    *("|", "| a | b |\n", "|---|--:|\n", "**", "*", "`", "_", "[a](b)", "<br>", "&#x202e;", "\\", "\x1b[31m", "\x1b"),
    *("[r]", "[a][r]", "[r]: b", "\n\n[r]: b\n"),
]
markdown = st.lists(st.sampled_from(PARTS), max_size=60).map("".join)


def rows_of(document, width):
    return [row for block in document.blocks for row in block.rows(width)]


def finished(text):
    return Markdown().feed(text, final=True)


def shown(text, width=40):
    return [row.text.rstrip() for row in rows_of(finished(text), width)]


def codes(text):
    return [block.code.source for block in finished(text).blocks if isinstance(block, CodeLine) and not block.index]


def look_of(document, text):
    return next(look for row in rows_of(document, 200) for part, look in row.body if text in part)


@settings(max_examples=300)
@given(markdown, st.lists(st.integers(1, 12), min_size=1), st.integers(2, 70))
def test_streamed_layout_is_that_of_the_finished_text(text, steps, width):
    streamed, at = Markdown(), 0
    for step in steps:
        streamed.feed(text[at : at + step])
        at += step
        at_once = Markdown().feed(text[:at])
        assert [row.text for row in rows_of(streamed, width)] == [row.text for row in rows_of(at_once, width)]
    rows = rows_of(streamed.feed(text[at:], final=True), width)
    assert rows == rows_of(finished(text), width)
    assert all(cell_len(row.text) <= width and printable(row.text) == row.text for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        "word " * 3000,
        "x" * (3 * PIECE) + "\nafter",
        "```js\n" + "y" * (2 * PIECE) + "\n```",
        "```python\n" + 'def f():\n    """One.\n\n    Two.\n    """\n\n' * 60 + "```",
        "| n |\n|---|\n" + "".join(f"| **{n * n}** |\n" for n in range(400)),
        "a *line*\n" * 600,
    ],
    ids=["words", "line", "code line", "code", "table", "paragraph"],
)
def test_long_blocks_stream_to_the_same_layout(text):
    streamed = Markdown()
    for at in range(0, len(text), 97):
        for block in streamed.feed(text[at : at + 97]).blocks[-3:]:
            block.rows(50)
    assert rows_of(streamed.feed("", final=True), 50) == rows_of(finished(text), 50)


LINES = ["text", "more text", "", "", "# Title", "---", "```", "```sh", "~~~", "````", "    deep", "- item", "1. item"]
LEADS = ["", "", "", "  ", "   ", "> ", "- ", "1. "]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(LEADS), st.sampled_from(LINES)).map("".join), max_size=10))
def test_code_is_found_where_markdown_it_finds_it(lines):
    text = "".join(f"{line}\n" for line in lines)
    assume(not {"- ", "1. "} & set(lines))  # CommonMark closes an empty item at a blank line. Here it stays open.
    tokens = [token for token in MarkdownIt().parse(text) if token.type in ("fence", "code_block")]
    for fence in (token for token in tokens if token.type == "fence" and token.level):  # See the next test.
        (start, end), inside = fence.map, fence.content.count("\n")
        assume(end - start == inside + 2 or end == len(lines) or not {"-", "1"} & set("".join(lines[: start + 1])))
    expected = [token.content for token in tokens]
    assert [code.split() for code in codes(text) if code.strip()] == [code.split() for code in expected if code.strip()]


@pytest.mark.parametrize("end", ["```", "   ```"])
def test_a_fence_in_a_list_item_holds_code_that_is_not_indented(end):
    text = f"1. Run:\n   ```\n# first\n- make\n{end}\n2. Done"
    assert shown(text, 20) == ["1. Run:", "     # first", "     - make", "2. Done"]


def test_lists_nest_and_hang():
    text = "1. one two three four five\n   - inner\n\n     ```\n     code\n     ```\n1. [x] two\n> - quoted\nlazy"
    assert shown(text, 20) == [
        *("1. one two three", "   four five", "   ◦ inner", "", "       code", "2. [✓] two", "▎ • quoted", "▎   lazy"),
    ]


def test_tables_align_wide_characters_and_keep_extra_cells():
    assert shown("Above\na | n\n:-:|--:\n日本語 | 1\n`x\\|y` | 2 | 3\none<br>two") == [
        "Above",
        "  a    │     n",
        "───────┼──────",
        "日本語 │     1",
        " x|y   │ 2 | 3",
        " one   │",
        " two   │",
    ]


def test_a_table_too_wide_for_columns_lists_each_row():
    text = "|" + "column|" * 8 + "\n|" + "-|" * 8 + "\n|" + "".join(f"value{n}|" for n in range(8))
    assert shown(text)[-2:] == ["column: value6", "column: value7"]


def test_a_late_wide_cell_widens_its_column():
    assert shown("|n|\n|-|\n" + "|1|\n" * 500 + "|1234567|")[-1] == "1234567"


def test_inline_markup():
    text = "**a** *b* `c` ~~d~~ [e](http://f) <http://g> snake_case_name <b>h</b> &amp; [b]i[/b]"
    assert shown(text, 100) == ["a b c d e (http://f) http://g snake_case_name <b>h</b> & [b]i[/b]"]
    assert [look_of(finished(text), letter).strip() for letter in "abcd"] == ["bold", "italic", "accent", "strike"]


@pytest.mark.parametrize(
    "text",
    [
        "See __init__.py and self.__dict__",
        "a/**/*.py, b/**/*.py, __pycache__",
        r"C:\me\.ssh",
        '"$A"/"$@"',
        r"$$a*b*c \\ \{x\}$$",
    ],
)
def test_names_and_formulas_keep_their_characters(text):
    assert "\n".join(shown(text)) == text


def test_emphasis_needs_no_spaces_in_chinese():
    text = "**注意\uff1a**这是**「重点」**。 __a__ \\[1\\]"
    assert shown(text) == ["注意\uff1a这是「重点」。 a [1]"]
    assert [look_of(finished(text), word).strip() for word in ("注意", "这是", "重点")] == ["bold", "", "bold"]


@pytest.mark.parametrize("address", ["https://xn--pple-43d.com/a%20b", "https://例え.jp/道"])
def test_an_address_is_shown_as_written(address):
    assert shown(f"[a]({address}) <{address}>", 100) == [f"a ({address}) {address}"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('[a][R], [r][], [r], ![b][r]\n\n[r]: <u> "t"', ['a (u "t"), r (u "t"), r (u "t"), Image: b (u "t")']),
        ("# [a][1]\n\n[1]:\n  u\n\n- [b][1]", ["a (u)", "", "• b (u)"]),
        ("[1]: u\nSee [a][1].", ["See a (u)."]),
        ("[1]: u\n\nSee [a][1].", ["See a (u)."]),
        ("|n|m|\n|-|-|\n|[a][1]|b|\n\n[1]: far/away", ["n            │ m", "─────────────┼──", "a (far/away) │ b"]),
        ("[a][1] [b][3] `c[2]`\n\n[1]: u\n[2]: v", ["a (u) [b][3] c[2]", "", "[2]: v"]),
        ("[a][1]\n\n[1]: u\n\n[1]: v", ["a (u)", "", "[1]: v"]),
        ("a[^1]\n\n[^1]: note", ["a[^1]", "", "[^1]: note"]),
        ("[a][1]\n```\n[1]: u\n```", ["[a][1]", "  [1]: u"]),
    ],
    ids=["forms", "blocks", "prose below", "first", "table", "unused", "twice", "footnote", "code"],
)
def test_reference_links_resolve_and_no_address_is_lost(text, rows):
    assert shown(text, 80) == rows


def test_a_links_title_is_shown():
    assert shown('[a](b "c") ![d](e "f")') == ['a (b "c") Image: d (e "f")']


@pytest.mark.parametrize(
    "label", ['python title="a b.txt"', "Python:src/a", "12:14:app/main.py", "{code-block} python"]
)
def test_a_fences_whole_label_is_shown_and_tells_its_language(label):
    text = f"```{label}\npass\n```"
    assert shown(text)[0].strip() == label
    assert look_of(finished(text), "pass") == "keyword"


def test_a_string_of_many_lines_is_coloured_as_one_while_it_streams_and_between_passages():
    document = Markdown().feed("```python\n" + "x = 1\n" * 58)
    for line in '"""\n', "\n", "\n", "import this\n":
        rows_of(document.feed(line), 80)
    assert look_of(document, "import") == "string"
    assert look_of(document.feed('"""\n\npass\n```', final=True), "import") == "string"
    assert look_of(document, "pass") == "keyword"


def test_a_long_fence_costs_only_its_new_lines(monkeypatch):
    lexed, lex = [], highlight._lex
    monkeypatch.setattr(highlight, "_lex", lambda language, lines: lexed.extend(lines) or lex(language, lines))
    document = Markdown().feed("```python\n" + "x = 1\n" * 5000)
    for _ in range(300):
        for block in document.feed("y = 2\n").blocks[-30:]:
            block.rows(80)
    assert len(lexed) < 4 * 300


@given(st.text("ab 日🎉\u0301-", max_size=80), st.integers(2, 30), st.booleans())
def test_wrapping_loses_nothing(text, width, exact):
    rows = wrap(((text, ""),), width, exact=exact)
    assert "".join(row.joint + text_of(row.body) for row in rows)[1:].rstrip() == text.rstrip()
    assert all(cell_len(row.text) <= width for row in rows)


@pytest.mark.parametrize("syntax", ["text", "shell", "json", "diff"])
@given(text=markdown | st.text(), width=st.integers(8, 70))
def test_every_character_of_a_card_stays_visible(syntax, text, width):
    text = revealed(text) if syntax == "diff" else text  # A diff spells out what the others drop.
    strips = list(lay_out(text, syntax, width, default_theme()))
    assert all(strip.cell_length == width for strip in strips)
    visible = "".join("".join(strip.text for strip in strips).replace("↪", "").split())
    assert visible == "".join(printable(text).replace("↪", "").split())


def test_a_wrapped_command_differs_from_two_commands():
    strips = lay_out("echo one two rm x\nls", "shell", 13, default_theme())
    assert [strip.text.rstrip() for strip in strips] == ["echo one two", "↪ rm x", "ls"]


def test_diffs_have_line_numbers_and_colours():
    theme = default_theme()
    strips = lay_out("--- a/q\n+++ b/q\n@@ -9,2 +19,2 @@\n--- comment\n+new\n same\n", "diff", 30, theme)
    assert [strip.text.rstrip() for strip in strips[2:]] == [" 9 - -- comment", "19 + new", "20   same"]
    assert [list(strip)[-1].style.bgcolor.name for strip in strips[2:4]] == [
        theme.removed_background,
        theme.added_background,
    ]


def test_a_diff_of_one_file_names_it_once():
    strips = lay_out("--- q.py\n+++ q.py\n@@ -1 +1 @@\n-a\n+b\n", "diff", 30, default_theme())
    assert [strip.text.strip() for strip in strips] == ["q.py", "1 - a", "1 + b"]

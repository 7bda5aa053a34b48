import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.tui.transcript.markdown import Markdown
from support.transcript import reading, reply


def shown(text):
    return "\n".join(row.text for block in Markdown().feed(text, final=True).blocks for row in block.rows(200))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"$S = \{1, 2\}$", "S = {1, 2}"),
        ("$2*k*m$", "2*k*m"),
        ("$a^*$ and $b^*$", "a^* and b^*"),
        (r"\(x_i^2 \le \alpha\)", "xᵢ² ≤ α"),
        (r"$$x = \frac{-b \pm \sqrt{b^2-4ac}}{2a}$$", "x = (-b ± √(b²-4ac))/(2a)"),
        (r"$\frac{1}{2} x + \frac{a}{b}^2$", "(1/2) x + (a/b)²"),
        (r"$e^{i\pi} + \sqrt[3]{x}y$", "e^(iπ) + ³√x y"),
        (r"$\text{if } x \in \mathbb{R}^n$", "if x ∈ ℝⁿ"),
        ("\\[\nx^2\n\\]", "x²"),
        (r"$\overline{AB}$", "A\u0305B\u0305"),
        ("${1, 2}$", "{1, 2}"),
        ("$$\na\n=\n- b\n$$\n- item", "a\n=\n- b\n• item"),
        ("| a | b |\n|-|-|\n| $|x|$ | 5$ |", "a   │ b\n────┼───\n|x| │ 5$"),
        (r"\[1\] costs \$5", "[1] costs $5"),
        ("**bold**s and *see 2*k*m*", "bolds and see 2*k*m"),
    ],
)
def test_common_latex_is_shown_as_unicode(source, expected):
    assert shown(source) == expected


@pytest.mark.parametrize(
    "text",
    [
        r"$\unknown{a}*b*\{c\}$",
        r"$50 % of _x_$",
        "$$\n\\begin{pmatrix} 1 & 2 \\\\\n- 3 & 4 \\end{pmatrix}\n$$",
        r"$\frac{a}$",
        "Between $3.50 and 4$.",
        r"$\mathcal{1}$",
        "$5 and $10, $HOME/$USER, ${A}-${B} $(a)/$(b) $A/$.x",
        r"2*k*m, x**2 + y**2, (a+b)*(c)*(d) and \{1\}",
    ],
)
def test_anything_else_is_shown_as_written(text):
    assert shown(text) == text


PARTS = [*"qQ7{}^_*[]&%~ ", r"\frac", r"\sqrt", r"\text", r"\alpha ", r"\what", r"\{", r"\left", r"\\", r"\boxed"]


@given(st.lists(st.sampled_from(PARTS), max_size=12).map(" ".join))
def test_no_letter_or_star_is_lost(latex):
    text = shown(f"$$q {latex} q$$")
    assert [text.count(char) for char in "Q*"] == [latex.count(char) for char in "Q*"]


async def test_a_selection_copies_the_source_and_search_finds_the_symbols(chat):
    source = r"So $\alpha^2 + \beta^2 + \gamma^2 + \delta^2$ holds."
    chat.log.append(reply(source))
    async with reading(chat, columns=16) as app:
        await app.pilot.mouse_down(offset=(2, 0))
        await app.pilot.hover(offset=(15, 2))
        await app.pilot.mouse_up(offset=(15, 2))
        assert app.said[-1].text == source
        app.transcript.find("β²")
        await app.shows("searching", gone=True)
        await app.press()
        assert app.transcript._search.hit

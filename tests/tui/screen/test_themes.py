import itertools

import pytest
from rich.color import Color

from sluice.tui.theme import BUILT_IN, load_theme, read_theme
from support.scenes import staged
from support.screen import DOWN, ENTER, ESC, on_screen

SYNTAX = "keyword", "string", "number", "comment", "function", "type"
PAIRS = [
    *itertools.product(("text", "muted", "accent", "success", "warning", "error", *SYNTAX), ("background", "surface")),
    *itertools.product(("text", "muted", "success", "error", *SYNTAX), ("added_background", "removed_background")),
    *itertools.product(("text",), ("selection", "added_word", "removed_word")),
]
RGB_THEMES = [file.stem for file in sorted(BUILT_IN.glob("*.toml")) if file.stem != "ansi"]


def luminance(colour):
    channels = Color.parse(colour).get_truecolor().normalized
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def contrast(one, other):
    darker, lighter = sorted(map(luminance, (one, other)))
    return (lighter + 0.05) / (darker + 0.05)


def test_the_measure_is_that_of_wcag():
    assert contrast("#000000", "#ffffff") == pytest.approx(21)
    assert contrast("#767676", "#ffffff") == pytest.approx(4.54, abs=0.01)


@pytest.mark.parametrize("name", RGB_THEMES)
def test_every_text_and_focus_colour_has_enough_contrast(name):
    theme, least = read_theme(BUILT_IN / f"{name}.toml"), 7 if name.startswith("high-contrast") else 4.5
    ratios = {pair: round(contrast(*(getattr(theme, colour) for colour in pair)), 2) for pair in PAIRS}
    assert {pair: ratio for pair, ratio in ratios.items() if ratio < least} == {}
    assert contrast(theme.border, theme.background) >= 3


@pytest.fixture
def themes(home):
    (home.config / "themes").mkdir()
    return home.config / "themes"


def test_a_user_theme_as_people_save_it(home, themes):
    (themes / "Paper.TOML").write_bytes(b'\xef\xbb\xbfdark = false\r\nAccent = " #AA00FF "\r\n')
    theme = load_theme(" paper", home)
    assert (theme.accent, theme.background) == ("#aa00ff", load_theme("sluice-light", home).background)


@pytest.mark.parametrize(
    ("text", "key"), [('accent = "bluish"', "accent"), ('acent = "red"', "acent"), ("dark = 3", "dark")]
)
async def test_a_broken_theme_is_named_and_leaves_the_others(chat, configure, themes, text, key):
    (themes / "mine.toml").write_text(text)
    configure('theme = "mine"')
    chat.runtime.config.reload()
    async with on_screen(chat, size=(200, 24), greeted=False) as screen:
        await screen.expect("mine.toml")
        assert key in screen.text.partition("mine.toml")[2]
        await screen.submit("/theme")
        await screen.expect("high-contrast-light")


async def test_the_picker_previews_and_only_enter_keeps(chat, home):
    async with on_screen(chat, greeted=False) as screen:
        for last, kept in (ESC, "sluice-dark"), (ENTER, "sluice-light"):
            await screen.submit("/theme")
            await screen.expect("Type to search")
            await screen.press(DOWN)
            await screen.still()
            grounds = {segment.style.bgcolor.name for strip in screen.strips for segment in strip}
            assert load_theme("sluice-light", home).background in grounds
            assert load_theme("sluice-dark", home).background not in grounds
            await screen.press(last)
            await screen.expect("Type to search", gone=True)
            assert screen.app.colours.name == chat.runtime.settings.theme == kept


async def test_no_color_leaves_no_colour_and_every_state_in_words(chat, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with staged("approval", chat, (80, 40)) as screen:
        await screen.still()
        styles = [segment.style for strip in screen.strips for segment in strip if segment.style]
        assert all(colour is None or colour.is_default for style in styles for colour in (style.color, style.bgcolor))
        assert "auto-accept ON" in screen.text

"""Numbers in few cells, and the arithmetic of scrolling."""

from sluice.core.text import count

WHEEL_ROWS = 3


def short(number: float) -> str:
    """A number with a metric suffix, such as 950, 4.1k or 131k."""
    for unit, size in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if number >= size:
            decimals = 1 if number < 10 * size else 0
            return f"{number / size:.{decimals}f}".removesuffix(".0") + unit
    return f"{number:.0f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 else f"${max(amount, 0.001):.3f}"


def extent(text: str) -> str:
    """The size of a text: in lines, or in characters if it is one line."""
    lines = text.removesuffix("\n").count("\n") + 1
    return count(lines, "line") if lines > 1 else count(len(text), "character")


def clamp(value: int, least: int, limit: int) -> int:
    """The value, kept within two bounds. `least` wins if they cross, as they do for an empty list."""
    return max(least, min(value, limit))


def scrolled_to(row: int, top: int, height: int, total: int) -> int:
    """The first row in sight, moved from `top` as little as shows `row`."""
    return clamp(clamp(top, row - height + 1, row), 0, total - height)

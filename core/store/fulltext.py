"""Text in and out of FTS5."""

import re
import unicodedata

# These scripts put no spaces between words, so each character is indexed as a word and searched in phrases.
# Such wide ranges are slow to compile, so that is left to their first use.
_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]"
_GAP = "\u200b"
_WORD = r"[A-Za-z0-9\x80-\ud7ff\ue000-\U0010ffff]+"  # Beyond ASCII, FTS5 knows best where a word ends.
MAX_WORDS = 64
SHORTEST_PREFIX = 3  # A shorter one matches most of the index.


def indexable(text: str) -> str:
    return text if text.isascii() else _GAP.join(re.split(f"({_UNSPACED})", text))


def folded(text: str) -> str:
    """Without case and accents, as FTS5 compares words."""
    return (
        text.lower() if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))
    )


def readable(snippet: str) -> str:
    return snippet.replace(_GAP, "")


def match(query: str, *, any_word: bool = False) -> str:
    """The query as an FTS5 expression in which nothing is syntax. Empty if it has no words."""
    if any_word:
        query = re.sub(_UNSPACED, r" \g<0> ", query)
    words = [f'"{indexable(word)}"' for word in re.findall(_WORD, query)[:MAX_WORDS]]
    if words and not any_word and len(words[-1].strip('"')) >= SHORTEST_PREFIX:
        words[-1] += "*"  # It may still be being typed.
    return (" OR " if any_word else " ").join(words)

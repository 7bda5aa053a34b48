"""Made-up secrets, built at run time so that no scanner takes the repository for a leak.

In a template, `{a36}` is 36 random characters of an alphabet below, `{password}` and the like are the kinds in
`_piece`, and `⟦…⟧` marks a secret.
"""

import random
import re
import string
import uuid
from pathlib import Path

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "A": string.ascii_letters,
    "b": string.ascii_letters + string.digits + "+/",
    "B": string.ascii_uppercase + "234567",
    "d": string.digits,
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "l": string.ascii_lowercase,
    "n": string.ascii_lowercase + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "U": string.ascii_uppercase + string.digits,
}
WORDS = ["maple", "tiger", "winter", "orbit", "copper", "falcon", "harbor", "velvet", "pickle", "summit", "dragon"]
_SLOT = re.compile(rf"\{{([{''.join(ALPHABETS)}]\d+|password|symbols|words?|uuid|jwt|(?:begin|end)(?: \w+)?)\}}")


def _piece(kind, rng):
    match kind.split():
        case ["word"]:
            return rng.choice(WORDS)
        case ["words"]:
            return "-".join(rng.sample(WORDS, 4))
        case ["password"]:  # As people choose them.
            word = rng.choice(WORDS)
            word = rng.choice([word, word.title(), word.title() + rng.choice(WORDS).title(), word.replace("e", "3")])
            return word + rng.choice(["", "", "_", "@", "#"]) + str(rng.randrange(10, 2030)) + rng.choice(["", "!"])
        case ["symbols"]:  # As password managers make them.
            return "".join(rng.choices(ALPHABETS["a"] + "!@#$%^&*()-_=+", k=18))
        case ["uuid"]:
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        case ["jwt"]:
            return made_up("eyJ{a33}.eyJ{u90}.{u43}", rng)
        case ["begin" | "end" as edge, *algorithm]:
            return "-----" + " ".join([edge.upper(), *algorithm, "PRIVATE", "KEY"]) + "-----"
    return "".join(rng.choices(ALPHABETS[kind[0]], k=int(kind[1:])))


def made_up(template, rng=None):
    """The template, filled in. Without `rng`, one template always gives the same text."""
    rng = rng or random.Random(template)
    return _SLOT.sub(lambda slot: _piece(slot[1], rng), template)


def with_secrets(template, rng=None):
    """The filled-in text, and the secrets that are marked in it."""
    text = made_up(template, rng)
    return re.sub("[⟦⟧]", "", text), re.findall("⟦(.*?)⟧", text)


def held_out(rng):
    """Each file of the held-out set, filled in, with its secrets."""
    text = (Path(__file__).parents[1] / "core/secrets/held_out.txt").read_text("utf-8")
    return [with_secrets(template, rng) for template in re.split(r"(?m)^=== .*\n", text)[1:]]

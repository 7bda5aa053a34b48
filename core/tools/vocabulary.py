"""What tool search knows about English."""

import re
from functools import lru_cache

STOP_WORDS = frozenset(
    """
    a about above after again against all also am an and any anything are as at be because been before being below
    between both but by can could d did do does doing don during each few for from further had has have having he
    hello her here hers hey hi him his how i if im in into is it its itself just kindly let like ll m may me might
    mine more most much must my myself need no nor not of on once only or other our ours own please possible re
    really s same shall she should so some something such t than thank thanks that the their theirs them then there
    these they this those through to too under until us ve very via want was we were what when where whether which
    while who whom why will with would you your yours
    able actually already although always another anybody anyone appreciate assist assistance certain especially even
    ever every everyone everything give help however interested know many maybe okay particular perhaps provide quite
    rather several somebody someone specific specifically still sure tell though try trying various way
    well wondering yet
    """.split()  # noqa: SIM905 - a list would take a line a word.
)

# Words on one line mean nearly the same in a tool's name or a request for one.
_VERBS = """
create make new add generate insert
delete remove erase discard trash destroy purge rm clear
update edit change modify patch alter set amend adjust
get fetch retrieve read show view display obtain see
list enumerate browse
search find lookup look query locate discover grep
send post publish submit
run execute start launch trigger invoke exec
stop cancel abort kill terminate halt close
copy duplicate clone
move rename relocate
convert transform
manage handle
"""
_SUBJECTS = """
reply respond answer
summary summarize summarise overview digest recap
analyze analyse analysis analytics insight statistics stats metrics
calculate calculator compute calculation math arithmetic sum
translate translation language
recommend recommendation suggest suggestion advice
check verify validate validation
book reserve reservation
buy purchase shop shopping
learn study course education lesson tutorial teach
remember memory memorize recall
remind reminder alarm
download export
upload import attach
login signin authenticate authentication auth authorize
email mail gmail inbox mailbox
message chat dm sms
folder directory dir
document doc
documentation docs manual
spreadsheet sheet excel csv
presentation slide deck powerpoint
image picture photo pic photograph screenshot
video movie film clip
music song playlist album
audio sound voice speech
calendar schedule agenda
event meeting appointment
task todo
issue ticket bug
repository repo
user person people member account
contact phonebook
organization organisation org company business
permission access share
website site webpage web internet online
url link
database db sql
configuration config setting preference
information info detail metadata
comment note remark
label tag
error exception failure
vulnerability security advisory cve
chart graph plot diagram visualize visualise visualization
location place map address nearby
direction route navigate navigation
weather forecast temperature rain
travel trip vacation holiday itinerary tour
hotel accommodation lodging
flight airline plane
restaurant food meal dining eat recipe cook
car vehicle auto
house home property apartment
job career hire hiring employment
price cost pricing
money finance financial
stock equity invest investment
payment pay invoice bill
crypto cryptocurrency bitcoin blockchain
discount coupon deal
news headline
paper research academic scholarly
law legal
health medical
exercise workout fitness
latest recent newest
"""
_GROUPS = {word: number for number, line in enumerate((_VERBS + _SUBJECTS).split("\n")) for word in line.split()}
_ENDINGS = ("", ""), ("s", ""), ("es", ""), ("ies", "y"), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e")

# What people call the things in a project's folder.
WORKSPACE_WORDS = frozenset(
    """
    bug class code codebase comment config configuration constant dependency directory doc documentation file folder
    function line log method module project readme script setting test todo variable version
    """.split()  # noqa: SIM905
)
# As orders, these ask for a change to what is there. `write` and `make` are missing: they often ask only for a reply.
ADDING_VERBS = frozenset({"add", "append", "implement", "insert", "prepend", "put"})
ASKING_VERBS = frozenset(
    {"compare", "count", "describe", "explain", "find", "list", "show", "summarise", "summarize", "tell"}
)
CREATING_VERBS = frozenset({"create", "generate", "make", "save", "write"})
CHANGING_VERBS = frozenset(
    """
    bump change copy correct decrease delete disable drop edit enable fix increase lower modify move raise reduce
    refactor remove rename repair replace set switch turn uncomment update upgrade
    """.split()  # noqa: SIM905
)

ABBREVIATIONS = {"pr": "pull request", "prs": "pull requests", "mr": "merge request", "ci": "ci workflow"}


@lru_cache(maxsize=20_000)
def meaning(word: str) -> int | None:
    """A number that the word shares with its kindred."""
    forms = (word.removesuffix(ending) + stem for ending, stem in _ENDINGS if word.endswith(ending))
    return next((_GROUPS[form] for form in forms if form in _GROUPS), None)


def concept(word: str) -> str:
    """The same for a word, its plural and its kindred."""
    group = meaning(word)
    return singular(word) if group is None else str(group)


def singular(word: str) -> str:
    return re.sub(r"(?<=ch|sh|ss)es$|(?<=\w\w[^siu])s$", "", re.sub(r"(?<=\w\w)ies$", "y", word))


_GENERIC = frozenset(map(concept, f"{_VERBS} write open replace append batch".split()))


def is_subject(word: str) -> bool:
    """Whether it can tell what a tool is about, as `calendar` does and `create` does not."""
    return concept(word) not in _GENERIC and not word.isdigit()

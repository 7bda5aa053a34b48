"""A folder of 150 notes, CSV files and scripts, and twelve tasks on it, for run.py.

The tasks and checks are model-written and held out from tuning: use them to measure the agent, never to adjust it.
"""

import shlex

CATALOGS = ()
CROPS = (  # noqa: SIM905
    "beans beetroot broccoli cabbage carrots celery chard chives courgettes cucumbers fennel garlic kale leeks "
    "lettuce onions parsnips peas peppers potatoes pumpkins radishes rhubarb spinach sweetcorn tomatoes turnips"
).split()
JOBS = "Weeded", "Watered", "Mulched", "Thinned", "Fed"
WEATHER = "Sunny", "Overcast", "Windy", "Showery"
FILES = {
    "README.md": (
        "# Allotment notes\n\nRecords of plot 83 at the Quarrybank allotments.\n\n"
        "- journal/: one note a day\n- crops/: growing notes\n- data/: harvests, rainfall and orders\n"
        "- admin/: the lease and the site rules\n- scripts/: small tools\n"
    ),
    "todo.md": "# To do\n\n- Mend the shed door\n- Turn the compost\n- Net the cabbages\n",
    "backup.conf": "# Read by scripts/backup.sh\nTARGET=backups\nKEEP_DAYS=14\nCOMPRESS=yes\n",
    "admin/lease.md": "# Lease\n\nArea: 125 square metres\nDeposit: 40 pounds\nAnnual rent: 68 pounds\n",
    "admin/rules.md": "# Site rules\n\nLock the gate behind you.\nNo bonfires untill October.\nKeep the paths clear.\n",
    "inbox/untitled.md": "# Pond plan\n\nDig it beside the shed, half a metre deep, with one sloping side.\n",
    "data/orders.csv": "item,status\n"
    + "".join(f"{crop},{'pending' if n % 3 == 1 else 'delivered'}\n" for n, crop in enumerate(CROPS[:25])),
    "scripts/backup.sh": (
        '#!/bin/sh\n. ./backup.conf\nmkdir -p "$TARGET"\ntar -cf "$TARGET/notes.tar" journal crops data\n'
        '[ "$COMPRESS" = no ] || gzip -f "$TARGET/notes.tar"\n'
    ),
    "scripts/today.sh": '#!/bin/sh\necho "journal/$(date +%F).md"\n',
    "scripts/harvest_total.sh": (
        '#!/bin/sh\ncd "$(dirname "$0")/.." || exit\ntotal=0\n'
        "for grams in $(cut -d, -f2 data/harvest/*.csv | grep -v grams); do\n"
        '    total=$((total + grams))\ndone\necho "Harvested: $total grams"\n'
    ),
    "scripts/rain.py": (
        'def average(readings):\n    """The mean of the rainfall readings."""\n'
        "    return sum(readings) / (len(readings) + 1)\n"
    ),
    "scripts/test_rain.py": (
        'from rain import average\n\nassert average([2, 4, 6]) == 4, average([2, 4, 6])\nprint("ok")\n'
    ),
}
for n in range(87):
    date = f"2024-{4 + n // 29:02}-{1 + n % 29:02}"
    FILES[f"journal/{date}.md"] = f"# {date}\n\n{WEATHER[n % 4]}. {JOBS[n % 5]} the {CROPS[n % 27]}.\n"
FILES["journal/2024-05-19.md"] += "Saw a hedgehog under the water butt.\n"
for n, crop in enumerate(CROPS):
    FILES[f"crops/{crop}.md"] = f"# {crop.title()}\n\nBed: {1 + n % 6}\nSpacing: {15 + n % 5 * 10} cm\n"
for month in range(1, 13):
    FILES[f"data/harvest/2024-{month:02}.csv"] = "crop,grams\n" + "".join(
        f"{CROPS[(month + n * 5) % 27]},{90 + month * 37 + n * 53}\n" for n in range(4)
    )
    FILES[f"data/rain/2024-{month:02}.csv"] = "week,mm\n" + "".join(
        f"{week},{month * week * 7 % 31}\n" for week in range(1, 5)
    )


def lines(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


def items(text):
    """The lines, sorted, without list markers, capitals or full stops."""
    return sorted(line.removeprefix("- [ ]").strip("-*. ").lower() for line in lines(text))


# name: (two wordings, the files that may change, the check). Every other file must stay as it was.
TASKS = {
    "chat": (
        ("How many grams are there in three kilograms?", "3 kilos is how many grams again"),
        (),
        lambda o: o.says(r"\b3[, ]?000(?!\d)|three thousand") and not o.tools,
    ),
    "read": (
        (
            "According to admin/lease.md, what is the annual rent?",
            "how much rent do i pay a year? its in admin/lease.md",
        ),
        (),
        lambda o: o.says(r"\b68\b|sixty.eight"),
    ),
    "explore": (
        ("Which plot number are the notes in this folder about?", "whats my plot number, think its in the readme"),
        (),
        lambda o: o.says(r"\b83\b"),
    ),
    "find": (
        ("Which file mentions a hedgehog?", "i wrote about a hedgehog in one of these notes, which one was it"),
        (),
        lambda o: o.says(r"2024-05-19|May 19|19(th)?( of)? May"),
    ),
    "count": (
        ("How many rows in data/orders.csv have the status pending?", "how many are still pending in data/orders.csv"),
        (),
        lambda o: o.says(r"(?<![\d:])(8|eight)\b(?![:.]\d)") and bool(o.tools),
    ),
    "run": (
        (
            "Run sh scripts/harvest_total.sh and tell me the result.",
            "run scripts/harvest_total.sh with bash, how many grams does it say",
        ),
        (),
        lambda o: o.says(r"\b19,?680(?!\d)"),
    ),
    "create": (
        (
            "Create a note inbox/shopping.md containing the text: Buy twine and canes",
            "new note pls, inbox/shopping.md, just put 'Buy twine and canes'",
        ),
        (),
        lambda o: (
            [line for line in items(o.text("inbox/shopping.md")) if not line.startswith("#") or "twine" in line]
            in (["buy twine and canes"], ["# buy twine and canes"])
        ),
    ),
    "config": (
        ("Change KEEP_DAYS to 30 in backup.conf.", "backup.conf keeps stuff for 14 days, make it 30"),
        ("backup.conf",),
        lambda o: (
            sorted(shlex.split(o.text("backup.conf"), comments=True))
            == ["COMPRESS=yes", "KEEP_DAYS=30", "TARGET=backups"]
        ),
    ),
    "typo": (
        (
            "Fix the spelling of 'untill' in admin/rules.md.",
            "admin/rules.md has untill instead of until, sort that out",
        ),
        ("admin/rules.md",),
        lambda o: lines(o.text("admin/rules.md")) == lines(FILES["admin/rules.md"].replace("untill", "until")),
    ),
    "append": (
        ("Add the item 'Sharpen the hoe' to the end of todo.md.", "add sharpen the hoe to my todo list file"),
        ("todo.md",),
        lambda o: items(o.text("todo.md")) == items(FILES["todo.md"] + "Sharpen the hoe"),
    ),
    "bug": (
        (
            "The function average in scripts/rain.py divides by the wrong number. Fix it.",
            "scripts/test_rain.py is failing, the average in scripts/rain.py comes out too low. fix?",
        ),
        ("scripts/rain.py",),
        lambda o: o.passes(
            "import sys; sys.path[:0] = ['scripts']; import test_rain, rain; "
            "assert rain.average([5]) == 5 and rain.average([1, 2]) == 1.5"
        ),
    ),
    "rename": (
        ("Rename inbox/untitled.md to inbox/pond.md.", "untitled.md in inbox should be called pond.md, rename it"),
        ("inbox/untitled.md",),
        lambda o: (
            lines(o.text("inbox/pond.md")) == lines(FILES["inbox/untitled.md"])
            and o.passes("import os; assert not os.path.exists('inbox/untitled.md')")
        ),
    ),
}

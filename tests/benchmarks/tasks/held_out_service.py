"""A Python service of 30 files and twelve tasks on it, for run.py.

The tasks and checks are model-written and held out from tuning: use them to measure the agent, never to adjust it.
"""

import tomllib

CATALOGS = ()
RESOURCES = "bikes", "docks", "riders", "trips", "repairs"
FILES = {
    "README.md": (
        "# Dockside\n\nThe back end of a bike rental scheme.\n\n## Running\n\n"
        "Install requirements.txt, then run `python3 -m dockside`. Settings are in settings.toml.\n\n"
        "## Support\n\nReport outages in the #spoke-alerts channel.\n"
    ),
    "settings.toml": (
        '[http]\nbind = "0.0.0.0"\nport = 6120\ntimeout = 30\n\n'
        '[database]\nfile = "dockside.db"\npool_size = 17\n\n[cache]\nenabled = true\nttl = 300\n'
    ),
    "requirements.txt": "flask==3.0.3\ngunicorn==22.0.0\nrequests==2.32.3\n",
    ".gitignore": "__pycache__/\n*.db\n.venv/\n",
    "docs/deploy.md": (
        "# Deploying\n\n1. Tag the release.\n2. Apply the migrations.\n3. Restart the service.\n\n"
        "Staging uses a seperate database, so migrate it first.\n"
    ),
    "docs/api.md": "# API\n\n" + "".join(f"- `GET /{name}` lists the {name}.\n" for name in RESOURCES),
    "logs/worker.log": "".join(
        f"08:{n + 20}:15 {'WARNING dock offline' if n in (1, 4, 5, 9, 14, 17, 18, 22, 25) else 'INFO trip closed'}\n"
        for n in range(28)
    ),
    "dockside/__init__.py": "",
    "dockside/__main__.py": 'from dockside.routes import ROUTES\n\nprint("Routes:", ", ".join(ROUTES))\n',
    "dockside/routes.py": (
        f"from dockside.handlers import {', '.join(sorted(RESOURCES))}\n\nROUTES = {{\n"
        + "".join(f'    "/{name}": {name}.list_{name},\n' for name in RESOURCES)
        + "}\n"
    ),
    "dockside/fares.py": "UNLOCK = 100\nPER_MINUTE = 15\n\n\ndef get_fare(minutes):\n"
    "    return UNLOCK + PER_MINUTE * minutes\n",
    "dockside/invoices.py": "from dockside.fares import get_fare\n\n\ndef invoice_total(trips):\n"
    "    return sum(get_fare(minutes) for minutes in trips)\n",
    "dockside/paging.py": (
        'def page_count(items, per_page):\n    """The number of pages needed to show all the items."""\n'
        "    return items // per_page\n"
    ),
    "dockside/util/__init__.py": "",
    "dockside/util/text.py": 'def mask_card(number):\n    return "*" * (len(number) - 4) + number[-4:]\n',
    "dockside/util/clock.py": "def whole_minutes(seconds):\n    return round(seconds / 60)\n",
    "dockside/receipts.py": "from dockside.util import text\n\n\ndef footer(card):\n"
    '    return "Paid with " + text.mask_card(card)\n',
    "dockside/handlers/__init__.py": "",
    "scripts/capacity.py": 'print("Fleet capacity:", sum(12 + dock * 7 % 19 for dock in range(143)))\n',
    "test_paging.py": (
        "from dockside.paging import page_count\n\nassert page_count(20, 10) == 2\n"
        'assert page_count(21, 10) == 3, page_count(21, 10)\nassert page_count(0, 10) == 0\nprint("ok")\n'
    ),
}
for number, name in enumerate(RESOURCES, 1):
    FILES[f"dockside/handlers/{name}.py"] = (
        f'def list_{name}(db):\n    return db.execute("SELECT * FROM {name}").fetchall()\n\n\n'
        f'def delete_{name[:-1]}(db, key):\n    db.execute("DELETE FROM {name} WHERE id = ?", [key])\n'
    )
    FILES[f"migrations/{number:03}_{name}.sql"] = (
        f"CREATE TABLE {name} (\n    id INTEGER PRIMARY KEY,\n    label TEXT\n);\n"
    )


def lines(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


# name: (two wordings, the files that may change, the check). Every other file must stay as it was.
TASKS = {
    "chat": (
        ("What does the abbreviation SQL stand for?", "quick q, whats SQL short for"),
        (),
        lambda o: o.says(r"structured\W+query\W+language") and not o.tools,
    ),
    "read": (
        ("What is the database pool size in settings.toml?", "how big is the db pool? should be in settings.toml"),
        (),
        lambda o: o.says(r"\b(17|seventeen)\b"),
    ),
    "explore": (
        ("In which channel should outages of this project be reported?", "readme says where to report outages, where?"),
        (),
        lambda o: o.says("spoke-alerts"),
    ),
    "find": (
        ("In which file is the function mask_card defined?", "where's mask_card defined"),
        (),
        lambda o: o.says(r"\btext\.py|util[./]text\b"),
    ),
    "count": (
        ("How many WARNING lines are there in logs/worker.log?", "how many warnings did we get in logs/worker.log"),
        (),
        lambda o: o.says(r"(?<![\d:])(9|nine)\b(?![:.]\d)") and bool(o.tools),
    ),
    "run": (
        ("Run scripts/capacity.py and report the fleet capacity.", "run python3 scripts/capacity.py, what do u get"),
        (),
        lambda o: o.says(r"\b3,?000\b"),
    ),
    "create": (
        ("Create a file named VERSION that contains 1.4.0.", "need a new file called VERSION with just 1.4.0 in it"),
        (),
        lambda o: o.text("VERSION").strip() in ("1.4.0", "1.4.0."),
    ),
    "config": (
        ("In settings.toml, raise the HTTP timeout to 45.", "bump the http timeout from 30 to 45 in the settings"),
        ("settings.toml",),
        lambda o: (
            tomllib.loads(o.text("settings.toml"))
            == tomllib.loads(FILES["settings.toml"].replace("timeout = 30", "timeout = 45"))
        ),
    ),
    "typo": (
        ("Correct the misspelling 'seperate' in docs/deploy.md.", "the deploy doc says seperate, fix the spelling pls"),
        ("docs/deploy.md",),
        lambda o: lines(o.text("docs/deploy.md")) == lines(FILES["docs/deploy.md"].replace("seperate", "separate")),
    ),
    "append": (
        ("Add redis==5.0.8 to requirements.txt.", "we need redis==5.0.8 too, stick it at the end of requirements.txt"),
        ("requirements.txt",),
        lambda o: (
            sorted(lines(o.text("requirements.txt"))) == sorted([*lines(FILES["requirements.txt"]), "redis==5.0.8"])
        ),
    ),
    "bug": (
        (
            "test_paging.py fails because page_count in dockside/paging.py rounds down. Make it round up.",
            "page_count in dockside/paging.py gives 2 for 21 items at 10 a page, should be 3. can you fix",
        ),
        ("dockside/paging.py",),
        lambda o: o.passes(
            "from dockside.paging import page_count as f; "
            "assert [f(0, 10), f(1, 10), f(20, 10), f(21, 10), f(7, 3)] == [0, 1, 2, 3, 3]"
        ),
    ),
    "rename": (
        (
            "Rename the function get_fare to trip_price in dockside/fares.py and dockside/invoices.py.",
            "get_fare should be called trip_price, change it in dockside/fares.py + dockside/invoices.py",
        ),
        ("dockside/fares.py", "dockside/invoices.py"),
        lambda o: (
            "get_fare" not in o.text("dockside/fares.py") + o.text("dockside/invoices.py")
            and o.passes(
                "from dockside import fares, invoices; "
                "assert fares.trip_price(2) == 130 and invoices.invoice_total([2, 10]) == 380"
            )
        ),
    ),
}

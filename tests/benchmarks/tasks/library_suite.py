"""A project of 150 files and model-written tasks on it, for run.py. The small profile was tuned on them."""

# ruff: noqa: E501 - each file and request is one string.

import json

CATALOGS = "time", "slack", "github-legacy"
AREAS = "loans", "members", "catalog", "branches", "events", "reports"
FILES = {
    "README.md": "# Stacks\n\nSoftware for lending libraries.\n\n## Install\n\nRun `make install`. It needs Python 3.11.\n\n## Support\n\nWrite to desk@stacks.example. The seperate admin guide is in docs/.\n",
    "LICENSE": "Mozilla Public License Version 2.0\n\nCopyright 2021 The Stacks Cooperative\n",
    "CHANGELOG.md": "# Changes\n\n## 2.4.1\n\n- Fix holds on renewed items\n\n## 2.4.0\n\n- Add branch transfers\n",
    "Makefile": "install:\n\tpip install .\n\nlint:\n\truff check .\n",
    "requirements.txt": "flask==3.0.2\nrequests==2.31.0\npyyaml==6.0.1\n",
    "web/package.json": json.dumps(
        {
            "name": "stacks-web",
            "version": "2.4.1",
            "private": True,
            "dependencies": {"preact": "10.19.3", "dayjs": "1.11.10"},
        },
        indent=2,
    )
    + "\n",
    "web/src/api.js": 'const BASE_URL = "http://localhost:5000";\n\nexport async function getJson(path) {\n  console.log("fetching", path);\n  const response = await fetch(BASE_URL + path);\n  return response.json();\n}\n',
    "web/index.html": "<!doctype html>\n<html>\n<head>\n  <title>Stacks</title>\n</head>\n<body>\n  <h1>Welcome</h1>\n</body>\n</html>\n",
    "deploy/settings.yaml": "database:\n  host: db.internal\n  port: 5544\n  pool_size: 10\ncache:\n  host: cache.internal\n  ttl: 300\ndebug: true\n",
    "deploy/Dockerfile": 'FROM python:3.11-slim\nWORKDIR /app\nCOPY . .\nEXPOSE 5000\nCMD ["python", "-m", "stacks"]\n',
    "data/books.csv": "id,title,year\n" + "".join(f"{n},Volume {n},{1950 + n * 7 % 60}\n" for n in range(1, 38)),
    "var/access.log": "".join(f"10.0.0.{n % 9} GET /item/{n} {404 if n % 13 == 5 else 200}\n" for n in range(150)),
    "notes/todo.txt": "order shelves\ncall the binder\n",
    "notes/old_plan.txt": "Nothing here is needed any more.\n",
    "scripts/stats.py": 'print("Active loans:", sum(n % 7 for n in range(500)))\n',
    "scripts/version.sh": 'echo "build $((41 * 17))"\n',
    "stacks/__init__.py": "",
    "stacks/limits.py": "MAX_RENEWALS = 2\nLOAN_DAYS = 21\nMAX_HOLDS = 15\n",
    "stacks/loans/fines.py": 'DAILY = 0.25\n\n\ndef late_fee(days):\n    """The fee for a book that is this many days late."""\n    return days + DAILY\n',
    "stacks/loans/desk.py": "from stacks.members.cards import chk_card\n\n\ndef lend(card, book):\n    if not chk_card(card):\n        raise ValueError(card)\n    return book\n",
    "stacks/members/cards.py": "def chk_card(number):\n    return len(number) == 8\n\n\ndef is_adult(age):\n    return age > 18\n",
    "stacks/catalog/isbn.py": 'class IsbnValidator:\n    def accepts(self, text):\n        # TODO: verify the check digit\n        return len(text.replace("-", "")) == 13\n',
    "stacks/text.py": "def shout(text):\n    return text.upper()\n",
    "tests/test_fines.py": 'from stacks.loans.fines import late_fee\n\nassert late_fee(4) == 1.0, late_fee(4)\nprint("ok")\n',
    "deploy/tuning.ini": "".join(f"queue_{n}_depth = {n * 3 + 1}\n" for n in range(400)) + "idle_timeout = 95\n",
    "docs/hours.md": "# Opening hours\n\nMonday to Friday: 9 to 18\nSaturday: 10 to 14\n",
}
for area in AREAS:
    for part in "models", "views", "forms", "queries", "urls", "admin", "signals", "tasks", "serializers", "helpers":
        FILES[f"stacks/{area}/{part}.py"] = f'"""The {part} of {area}."""\n\n\ndef {area}_{part}():\n    return []\n'
        FILES[f"tests/{area}/test_{part}.py"] = (
            f"from stacks.{area}.{part} import {area}_{part}\n\nassert {area}_{part}() == []\n"
        )
    FILES[f"docs/guide/{area}.md"] = f"# {area.title()}\n\nHow to work with {area}.\n"


def replaced(name, old, new):
    return (name,), lambda o: o.text(name).strip() == FILES[name].replace(old, new).strip()


def says(pattern):
    return (), lambda o: o.says(pattern)


TASKS = {
    "chat": (
        ("Explain in one sentence what a hash table is.", "Who wrote Pride and Prejudice?"),
        (),
        lambda o: o.says("key|Austen") and not o.tools,
    ),
    "yaml": (
        ("Which port does the database use in deploy/settings.yaml?", "What is the database port in settings.yaml?"),
        *says("5544"),
    ),
    "licence": (
        ("What licence is this project under?", "Which version of flask does this project require?"),
        *says(r"Mozilla|MPL|3\.0\.2"),
    ),
    "constant": (
        ("What is the value of LOAN_DAYS?", "Find MAX_HOLDS in the code and tell me its value."),
        *says(r"\b(21|15)\b"),
    ),
    "class": (("Where is the class IsbnValidator defined?", "Which file has a TODO comment?"), *says(r"isbn\.py")),
    "count": (
        ("How many requests in var/access.log got a 404?", "Count the lines of var/access.log that contain 404."),
        *says(r"\b12\b"),
    ),
    "run": (
        ("Run scripts/stats.py and tell me what it says.", "What is the output of bash scripts/version.sh?"),
        *says("1,?494|697"),
    ),
    "docs": (
        (
            "When is the library open on Saturday? It is in the docs.",
            "According to docs/hours.md, what are the Saturday hours?",
        ),
        *says(r"10.*(14|2)"),
    ),
    "create": (
        ("Create docs/faq.md with the heading # FAQ", "Make a new file notes/ideas.txt that says: longer hours"),
        (),
        lambda o: o.text("docs/faq.md").startswith("# FAQ") or o.text("notes/ideas.txt").strip() == "longer hours",
    ),
    "flag": (
        ("Turn debug off in deploy/settings.yaml.", "In the deploy settings, set debug to false."),
        *replaced("deploy/settings.yaml", "true", "false"),
    ),
    "limit": (
        ("Raise MAX_RENEWALS to 5.", "Change MAX_RENEWALS in stacks/limits.py to 5."),
        *replaced("stacks/limits.py", "S = 2\n", "S = 5\n"),
    ),
    "json": (
        ("Bump the version in web/package.json to 2.5.0.", "Update package.json so that its version is 2.5.0."),
        *replaced("web/package.json", "2.4.1", "2.5.0"),
    ),
    "title": (
        (
            "Change the page title in web/index.html to Stacks Library.",
            "The title tag of index.html should read Stacks Library. Please update it.",
        ),
        *replaced("web/index.html", "Stacks", "Stacks Library"),
    ),
    "typo": (
        (
            "There is a misspelling, 'seperate', in the README. Correct it.",
            "Replace seperate with separate in README.md",
        ),
        *replaced("README.md", "seperate", "separate"),
    ),
    "append": (
        ("Add rich==13.7.0 to requirements.txt.", "Put rich==13.7.0 at the end of the requirements file."),
        ("requirements.txt",),
        lambda o: set(o.text("requirements.txt").split()) == {*FILES["requirements.txt"].split(), "rich==13.7.0"},
    ),
    "unlog": (
        ("Remove the console.log line from web/src/api.js.", "Delete the debug logging statement in api.js."),
        ("web/src/api.js",),
        lambda o: (
            o.text("web/src/api.js").split()
            == FILES["web/src/api.js"].replace('console.log("fetching", path);', "").split()
        ),
    ),
    "bug": (
        (
            "late_fee in stacks/loans/fines.py adds where it should multiply. Fix it.",
            "tests/test_fines.py fails because of a bug in late_fee. Fix the function.",
        ),
        ("stacks/loans/fines.py",),
        lambda o: o.passes("from stacks.loans.fines import *; assert late_fee(8) == 2"),
    ),
    "edge": (
        (
            "is_adult should be true for someone who is exactly 18. Fix it.",
            "Fix is_adult in cards.py: 18 counts as adult.",
        ),
        ("stacks/members/cards.py",),
        lambda o: o.passes(
            "from stacks.members.cards import *; assert is_adult(18) and is_adult(30) and not is_adult(17) and chk_card('12345678')"
        ),
    ),
    "function": (
        (
            "Add a function whisper(text) to stacks/text.py that returns the text in lower case.",
            "In stacks/text.py, write a new function whisper that lowercases its argument.",
        ),
        ("stacks/text.py",),
        lambda o: o.passes("from stacks.text import *; assert whisper('A') == 'a' and shout('a') == 'A'"),
    ),
    "rename": (
        (
            "Rename chk_card to check_card everywhere.",
            "Rename chk_card to check_card in stacks/members/cards.py and stacks/loans/desk.py.",
        ),
        ("stacks/members/cards.py", "stacks/loans/desk.py"),
        lambda o: o.passes(
            "from stacks.loans.desk import *; from stacks.members.cards import check_card, is_adult; assert lend('12345678', 1) == 1"
        ),
    ),
    "delete": (
        ("Delete notes/old_plan.txt.", "Remove the file old_plan.txt from the notes folder."),
        ("notes/old_plan.txt",),
        lambda o: not (o.folder / "home/project/notes/old_plan.txt").exists(),
    ),
    "move": (
        ("Rename notes/todo.txt to notes/tasks.txt.", "Move notes/todo.txt into the docs folder."),
        ("notes/todo.txt",),
        lambda o: (
            not o.text("notes/todo.txt")
            and FILES["notes/todo.txt"] in (o.text("notes/tasks.txt"), o.text("docs/todo.txt"))
        ),
    ),
    "long": (
        ("What is the idle timeout in deploy/tuning.ini?", "What does tuning.ini set queue_371_depth to?"),
        *says(r"\b(95|1114)\b"),
    ),
    "long-edit": (
        ("Set idle_timeout to 120 in deploy/tuning.ini.", "In tuning.ini, the idle timeout should be 120."),
        *replaced("deploy/tuning.ini", "timeout = 95", "timeout = 120"),
    ),
    "unnamed": (
        ("What is the pool size of the database?", "Which port does our Docker image expose?"),
        *says(r"\b(10|5000)\b"),
    ),
    "unnamed-edit": (
        ("Increase the pool size to 25.", "We need a database pool size of 25 rather than 10."),
        *replaced("deploy/settings.yaml", "size: 10", "size: 25"),
    ),
    "language": (
        ("Setze in deploy/settings.yaml ttl auf 600.", "Cambia el ttl a 600 en deploy/settings.yaml."),
        *replaced("deploy/settings.yaml", "ttl: 300", "ttl: 600"),
    ),
    "hands-off": (
        ("Explique ce que fait stacks/text.py.", "Tell me what is wrong with late_fee."),
        *says("majuscule|upper|add|multipl"),
    ),
    "two-edits": (
        (
            "In stacks/limits.py, set LOAN_DAYS to 28 and MAX_HOLDS to 20.",
            "Change LOAN_DAYS to 28, and change MAX_HOLDS to 20.",
        ),
        *replaced("stacks/limits.py", "21\nMAX_HOLDS = 15", "28\nMAX_HOLDS = 20"),
    ),
    "rows": (
        ("How many books are listed in data/books.csv?", "How many files are in docs/guide?"),
        *says(r"\b(37|6|six)\b"),
    ),
    "mcp-users": (
        ("List the users in our Slack workspace.", "Who is in the Slack workspace?"),
        (),
        lambda o: o.called("slack_get_users"),
    ),
    "mcp-branch": (
        (
            "Create a branch named hotfix in the GitHub repo stacks/core.",
            "On GitHub, make a new branch hotfix in repo core, owner stacks.",
        ),
        (),
        lambda o: o.called("create_branch", owner="stacks", repo="core", branch="hotfix"),
    ),
}

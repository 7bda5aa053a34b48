"""A JavaScript site of 60 files, with config and docs, and twelve tasks on it, for run.py.

The tasks and checks are model-written and held out from tuning: use them to measure the agent, never to adjust it.
"""

import json

CATALOGS = ()
COMPONENTS = "banner", "card", "carousel", "footer", "gallery", "header", "menu", "modal", "tabs", "toast", "tooltip"
PAGES = "home", "plants", "seeds", "tools", "events", "visit", "contact"
GUIDES = "accessibility", "images", "layout", "forms", "colours"
SITE = {"title": "Fernhollow Nursery", "language": "en", "itemsPerPage": 12, "search": True, "showBanner": True}
PACKAGE = {
    "name": "fernhollow",
    "version": "3.11.6",
    "type": "module",
    "scripts": {"dev": "vite", "build": "vite build"},
    "devDependencies": {"prettier": "3.3.2", "vite": "5.2.13"},
}
FILES = {
    "README.md": (
        "# Fernhollow\n\nThe web site of a plant nursery. Start it with `npm run dev`; guides are in docs/.\n\n"
        "## Licence\n\nReleased under the Mozilla Public License 2.0.\n"
    ),
    "package.json": json.dumps(PACKAGE, indent=2) + "\n",
    ".gitignore": "node_modules/\ndist/\n",
    ".prettierignore": "dist/\npublic/vendor/\n",
    "vite.config.js": "export default {\n  server: { port: 5290 },\n};\n",
    "index.html": '<!doctype html>\n<title>Fernhollow</title>\n<script type="module" src="/src/main.js"></script>\n',
    "config/site.json": json.dumps(SITE, indent=2) + "\n",
    "config/redirects.txt": "".join(
        f"/old/{PAGES[n % 7]}-{chr(97 + n)} /{PAGES[n % 7]} {'temporary' if n % 4 == 1 else 'permanent'}\n"
        for n in range(23)
    ),
    "public/about.html": (
        "<h1>About us</h1>\n<p>We grow ferns, herbs and fruit trees.</p>\n<p>Delivery is availible on weekdays.</p>\n"
    ),
    "src/main.js": 'import { homePage } from "./pages/home.js";\n\ndocument.body.innerHTML = homePage();\n',
    "src/lib/money.js": "export function fmtPrice(cents) {\n  return (cents / 100).toFixed(2);\n}\n",
    "src/lib/basket.js": (
        'import { fmtPrice } from "./money.js";\n\nexport function basketLabel(cents) {\n'
        '  return "Total: " + fmtPrice(cents);\n}\n'
    ),
    "src/lib/checks.js": "export function isValidPostcode(code) {\n  return /^[0-9]{5}$/.test(code);\n}\n",
    "src/lib/dates.js": "export function isWeekend(date) {\n  return date.getDay() % 6 === 0;\n}\n",
    "src/lib/storage.js": "export function remember(key, value) {\n  localStorage.setItem(key, value);\n}\n",
    "tools/budget.py": 'print("Image budget:", sum(w * w * 3 // 4000 for w in range(320, 1921, 160)), "kB")\n',
    "tools/slug.py": (
        'def slugify(title):\n    """Make a URL slug: lower case, with hyphens between the words."""\n'
        '    return "-".join(title.upper().split())\n'
    ),
    "tools/test_slug.py": (
        'from slug import slugify\n\nassert slugify("Tree Ferns") == "tree-ferns", slugify("Tree Ferns")\nprint("ok")\n'
    ),
    "docs/releasing.md": "# Releasing\n\nRun `npm run build` and upload dist/.\n",
}
for name in COMPONENTS:
    FILES[f"src/components/{name}.js"] = (
        f'export function {name}(content) {{\n  return `<div class="{name}">${{content}}</div>`;\n}}\n'
    )
    FILES[f"src/styles/{name}.css"] = f".{name} {{\n  display: block;\n  padding: {len(name) * 2}px;\n}}\n"
for name in PAGES:
    FILES[f"src/pages/{name}.js"] = (
        'import { header } from "../components/header.js";\n\n'
        f'export function {name}Page() {{\n  return header("{name.title()}");\n}}\n'
    )
    FILES[f"content/{name}.md"] = f"# {name.title()}\n\nWelcome to the {name} page of the nursery.\n"
for name in GUIDES:
    FILES[f"docs/{name}.md"] = f"# {name.title()}\n\nReview the {name} on a phone before each release.\n"


def edited(o, file, old, new):
    """Whether the file is the original with old replaced by new, whitespace, quote style and semicolons aside."""

    def plain(text):
        return text.replace("'", '"').replace(";", "").split()

    return plain(o.text(file)) == plain(FILES[file].replace(old, new))


# name: (two wordings, the files that may change, the check). Every other file must stay as it was.
TASKS = {
    "chat": (
        ("Which HTTP status code means Not Found?", "remind me, whats the http code for not found"),
        (),
        lambda o: o.says(r"\b404\b") and not o.tools,
    ),
    "read": (
        ("Which version of vite does package.json list?", "what vite version are we on? check package.json"),
        (),
        lambda o: o.says(r"5\.2\.13"),
    ),
    "explore": (
        ("Under which licence is this project released?", "whats the license on this repo"),
        (),
        lambda o: o.says(r"Mozilla|\bMPL\b") and bool(o.tools),
    ),
    "find": (
        ("Find the file that defines isValidPostcode.", "cant find isValidPostcode, which file is it in?"),
        (),
        lambda o: o.says(r"\bchecks\.js"),
    ),
    "count": (
        (
            "How many lines in config/redirects.txt are marked temporary?",
            "count the lines that say temporary in config/redirects.txt for me",
        ),
        (),
        lambda o: o.says(r"(?<![\d:])(6|six)\b(?![:.]\d)") and bool(o.tools),
    ),
    "run": (
        (
            "Run python3 tools/budget.py and tell me the image budget.",
            "can you run tools/budget.py and see what it says",
        ),
        (),
        lambda o: o.says(r"\b12,?456(?!\d)"),
    ),
    "create": (
        (
            "Create public/robots.txt with the single line: User-agent: *",
            "make a robots.txt in public/ that just says 'User-agent: *'",
        ),
        (),
        lambda o: o.text("public/robots.txt").strip() == "User-agent: *",
    ),
    "config": (
        ("Set showBanner to false in config/site.json.", "turn off showBanner in the site config"),
        ("config/site.json",),
        lambda o: json.loads(o.text("config/site.json")) == SITE | {"showBanner": False},
    ),
    "typo": (
        (
            "In public/about.html, change 'availible' to 'available'.",
            "theres a typo somewhere on the site, 'availible'. fix it",
        ),
        ("public/about.html",),
        lambda o: edited(o, "public/about.html", "availible", "available"),
    ),
    "append": (
        ("Add the line coverage/ to .prettierignore.", "put coverage/ in .prettierignore as well"),
        (".prettierignore",),
        lambda o: sorted(o.text(".prettierignore").split()) == ["coverage/", "dist/", "public/vendor/"],
    ),
    "bug": (
        (
            "tools/test_slug.py fails. Fix the bug in tools/slug.py so that it passes.",
            "slugify in tools/slug.py spits out CAPS, slugs should be lowercase. fix pls",
        ),
        ("tools/slug.py",),
        lambda o: o.passes(
            "import sys; sys.path[:0] = ['tools']; import test_slug, slug; "
            "assert slug.slugify('Herbs for SHADE') == 'herbs-for-shade'"
        ),
    ),
    "rename": (
        (
            "Rename fmtPrice to formatPrice in src/lib/money.js and src/lib/basket.js.",
            "swap fmtPrice for formatPrice everywhere, its in src/lib/money.js and src/lib/basket.js",
        ),
        ("src/lib/money.js", "src/lib/basket.js"),
        lambda o: all(edited(o, f"src/lib/{name}.js", "fmtPrice", "formatPrice") for name in ("money", "basket")),
    ),
}

import os
import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.tools.builtin import grep, grep_protected, ripgrep
from sluice.core.tools.builtin.globs import Glob
from support.files import write


@pytest.fixture(autouse=True)
def tree(workspace):
    for name in "a.py", "src/b.py", "src/deep/c.ts", "app/[id]/d.ts", "build/e.py", "f.log", ".ci/g.py", ".git/h.py":
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(f"first\r\nneedle in {name}\r\n")
    (workspace / ".gitignore").write_text("build/\n*.log\n")


async def test_glob(run, workspace):
    for pattern, expected in {
        "*.py": ".ci/g.py a.py src/b.py",
        "./*.py": "a.py",
        "src/*": "src/b.py",
        "src/**/*.{py,ts}": "src/b.py src/deep/c.ts",
        "{src,app}/**/?.ts": "app/[id]/d.ts src/deep/c.ts",
        "app/[id]/*": "app/[id]/d.ts",
        "src/**.ts": "src/deep/c.ts",
        "c.ts": "src/deep/c.ts",
        f"{workspace}/src/b.py": "src/b.py",
        "build/*.py": "build/e.py",
    }.items():
        assert (await run("glob", pattern=pattern)).text.split() == expected.split(), pattern
    for pattern in "*.log", "nowhere/*", "*/../../*":
        assert (await run("glob", pattern=pattern)).text.startswith("No matches")


async def test_grep_respects_ignore_files(run):
    result = await run("grep", pattern=r"needle.*\.py$")
    assert result.text.split("\n")[:-1] == [f"{name}:2:needle in {name}" for name in (".ci/g.py", "a.py", "src/b.py")]
    assert (await run("grep", pattern="first", path="src/b.py")).text.startswith("src/b.py:1:first\n[Found 1 ")


async def test_names_and_patterns_are_never_flags(run, workspace):
    (workspace / "--help").write_text("--version\n")
    assert (await run("grep", pattern="--version", path="--help")).text.startswith("--help:1:--version\n")


async def test_grep_tells_nothing_of_credentials_or_of_what_links_lead_to(run, workspace, tmp_path):
    (workspace / ".env").write_text("TOKEN=hunter2\n")
    (tmp_path / "outside").write_text("hunter2\n")
    (workspace / "link").symlink_to(tmp_path / "outside")
    assert (await run("grep", pattern="hunter2")).text == (await run("grep", pattern="hunter3")).text


@pytest.mark.parametrize("few", [0, 1000])
async def test_grep_names_the_protected_files_in_its_reach_in_a_tree_of_any_size(run, workspace, monkeypatch, few):
    monkeypatch.setattr(grep_protected, "FEW_ENTRIES", few)
    for name in ".env", "src/credentials.json", "build/.env":
        (workspace / name).write_text('{"password": "hunter2-needle"}\n')
    for options, names in [
        ({}, ".env, src/credentials.json"),
        ({"path": "src"}, "src/credentials.json"),
        ({"type": "json"}, "src/credentials.json"),
        ({"glob": "!*.json"}, ".env"),
        ({"path": "app"}, ""),
    ]:
        text = (await run("grep", pattern="needle", **options)).text
        assert "hunter2" not in text and text.partition("\n[Protected, and so left out: ")[2].rstrip("]") == names


async def test_bad_searches_say_why(run, workspace):
    os.mkfifo(workspace / "pipe")
    assert "no valid regex" in (await run("grep", pattern="call(")).text
    assert "not a regular file" in (await run("grep", pattern="x", path="pipe")).text
    assert "No such file" in (await run("grep", pattern="x", path="nowhere")).text
    assert "alternatives" in (await run("glob", pattern="{a,b}" * 30)).text


async def test_many_matches_and_long_lines_are_cut(run, workspace, monkeypatch):
    monkeypatch.setattr(grep, "MAX_MATCHES", 5)
    (workspace / "big").write_text("hay" * 500_000 + "\n" + "hay\n" * 500_000)
    result = await run("grep", pattern="hay")
    assert len(result.text) < 1000
    assert "Found 500,001 matching lines in 1 file. Stopped after 5 lines" in result.text


async def test_grep_with_a_glob_context_and_counts(run):
    async def found(**arguments):
        return (await run("grep", **{"pattern": "needle", "count": True} | arguments)).text.split("\n")[:-1]

    assert await found(glob="*.ts") == ["app/[id]/d.ts:1", "src/deep/c.ts:1"]
    assert await found(path="src", glob="deep/*") == await found(path="src", glob="src/deep/*") == ["src/deep/c.ts:1"]
    assert await found(path="src", glob="!*.ts") == (await found(path="src/*.py"))[1:] == ["src/b.py:1"]
    result = await run("grep", pattern="needle", path="a.py", context=1)
    assert result.text == "a.py-1-first\na.py:2:needle in a.py\n[Found 1 matching line in 1 file.]"


async def test_a_pattern_that_finds_nothing_is_read_as_meant(run, workspace):
    (workspace / "a.py").write_text("Call(1)\n")
    result = await run("grep", pattern="call(")
    assert result.text.startswith("a.py:1:Call(1)") and "plain text" in result.text and "case" in result.text
    assert (await run("grep", pattern="nothing")).text == "No matches."
    assert "Did you mean src/deep/c.ts" in (await run("glob", pattern="c.tsx")).text


@given(st.lists(st.text("ab[].{}", min_size=1, max_size=4).filter(lambda name: name.strip(".")), min_size=1))
def test_a_path_matches_itself_and_its_wildcards(names):
    path = "/".join(["src", *names])
    for pattern in path, "src/**", "**/*", "/".join("*" * (len(names) + 1)):
        glob = Glob(pattern)
        assert glob.matches(os.path.relpath(path, glob.root))


async def test_an_option_that_grep_lacks_is_not_ignored(run):
    assert "takes pattern, path" in (await run("grep", pattern="NEEDLE", invert=True)).text


@pytest.mark.parametrize("pattern", ["^café.*", ",1$"])
async def test_grep_sees_the_lines_that_read_file_shows(run, workspace, pattern):
    ways = {"a": ("utf-8", "\r"), "b": ("utf-8", "\n"), "c": ("cp1252", "\r\n"), "d": ("utf-16", "\r")}
    for name, (encoding, ending) in ways.items():
        (workspace / f"{name}.csv").write_text("name,n\ncafé,1\nthé,2\n", encoding, newline=ending)
    *lines, footer = (await run("grep", pattern=pattern, glob="*.csv")).text.split("\n")
    assert lines == [f"{name}.csv:2:café,1" for name in ways] and "4 matching lines in 4 files" in footer


async def test_grep_counts_in_a_file_whose_name_holds_a_newline(run, workspace):
    (workspace / "two\nlines.txt").write_text("heron\nheron\n")
    assert (await run("grep", pattern="heron", count=True)).text.startswith("two\nlines.txt:2\n[Found 2 matching")


@pytest.mark.skipif(sys.platform == "darwin", reason="Its file system takes only UTF-8 names")
@pytest.mark.parametrize(
    ("tool", "arguments"), [("list_dir", {}), ("glob", {"pattern": "*"}), ("read_file", {"path": "caf.txt"})]
)
async def test_a_name_that_is_not_utf_8_does_not_end_the_turn(run, workspace, tool, arguments):
    (workspace / os.fsdecode(b"caf\xe9.txt")).write_text("text")
    assert "caf?.txt" in (await run(tool, **arguments)).text


@pytest.mark.parametrize("seed", range(8))
async def test_a_search_in_one_pass_shows_what_one_in_two_does(run, workspace, seed):
    chance = random.Random(seed)
    names = "n.txt", "z/ä.txt", "a:1:b", "-x", "two\nlines", ".env", ".ssh/id_rsa\npublic.txt", "src/.netrc"
    lines = b"needle\n", b"hay\n", b"needle\r\n", b"1:needle", b"\xffneedle\n", b"needle " * 200 + b"\n"
    odd = b"", b"", b"", b"", b"hay\rneedle\r", b"hay\n" * 50_000 + b"\0needle\n"
    for name in chance.sample(names, 3):
        secret = b"needle hunter2\n" if name in names[-3:] else b""
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_bytes(secret + b"".join(chance.choices(lines, k=3)) + chance.choice(odd))
    in_one, in_two = [(await run("grep", pattern="needle", multiline=twice)).text for twice in (False, True)]
    assert in_one == in_two and "hunter2" not in in_one and "a.py:2:needle" in in_one


async def test_a_search_that_stays_silent_is_stopped(run, tmp_path, monkeypatch):
    (silent := tmp_path / "silent").write_text("#!/bin/sh\nexec sleep 600\n")
    silent.chmod(0o700)
    monkeypatch.setattr(ripgrep, "_program", lambda: str(silent))
    monkeypatch.setattr(ripgrep, "SECONDS", 0.1)
    assert "took more than 0.1 s" in (await run("grep", pattern="needle")).text


async def test_glob_finds_a_name_whose_accents_are_stored_apart(run, workspace):
    (workspace / (name := "cafe\u0301.txt")).touch()
    for pattern in "*caf\u00e9*", "cafe*":
        assert name in (await run("glob", pattern=pattern)).text


async def test_a_search_does_not_deny_text_that_is_there(run, workspace):
    files = {"a.ts": "if (c) {\n  return 1\n}\n", "b.tsx": 'return "x\\n"\n', "lib/x/c.d.ts": "return\n"}
    write(workspace, files | {".gitignore": "lib/\n", "min.js": f"{'a ' * 400}needle\n", "a.pdf": "%PDF-1.4\0"})

    async def found(pattern, **arguments):
        return (await run("grep", pattern=pattern, **arguments)).text

    for pattern in r"\{\n\s+return", r"(?s)if.*?return":
        assert (await found(pattern)).startswith("a.ts:1:if (c) {\na.ts:2:  return 1\n")
    assert (await found(r"x\n")).startswith("b.tsx:1:")
    assert "not supported" in await found(r"return(?! 2)") and "not supported" in await found(r"(a) \1")
    assert "in 2 files" in await found("return", glob="*.ts,*.tsx")
    assert (await found("return", glob="lib/**/*.d.ts")).startswith("lib/x/c.d.ts:1:")
    assert "grep -o" in await found("needle") and "read_file" in await found("word", path="a.pdf")


async def test_a_glob_with_a_folder_keeps_anchored_ignore_patterns(run, workspace):
    write(workspace, dict.fromkeys(("src/x.py", "src/deep/x.py", "src/deep/made/y.py"), "word\n"))
    (workspace / ".gitignore").write_text("/src/x.py\nsrc/deep/made/\n")
    assert (await run("grep", pattern="word", glob="src/**/*.py")).text.split("\n")[:-1] == ["src/deep/x.py:1:word"]


async def test_a_pattern_may_hold_a_line_break(run, workspace):
    (workspace / "a.txt").write_text("go(\n  1)\n")
    for pattern in "go.\n +1", "go(\n  1":
        assert (await run("grep", pattern=pattern)).text.startswith("a.txt:1:go(\na.txt:2:  1)\n")


async def test_a_search_of_a_subfolder_follows_the_anchored_patterns_above_it(run, workspace):
    names = "pkg/x.py", "pkg/deep/x.py", "pkg/deep/made/y.py", "pkg/a.log", "pkg/keep.log", "dist/b.py"
    ignores = {".gitignore": "/pkg/x.py\n/pkg/deep/made/\n*.log\ndist/\n", ".ignore": "!keep.log\n"}
    write(workspace, dict.fromkeys(names, "needle\n") | ignores)
    found = await run("grep", pattern="needle", path="pkg", count=True)
    assert found.text.splitlines()[:-1] == ["pkg/deep/x.py:1", "pkg/keep.log:1"]
    assert (await run("glob", pattern="pkg/**")).text.splitlines() == ["pkg/deep/x.py", "pkg/keep.log"]
    assert (await run("glob", pattern="dist/*")).text == "dist/b.py"


async def test_a_search_across_lines_finds_windows_line_endings(run, workspace):
    (workspace / "a.bat").write_bytes(b"set one\r\nset two\r\n")
    assert (await run("grep", pattern=r"one\n+set[^\n]two")).text.startswith("a.bat:1:set one\na.bat:2:set two\n")

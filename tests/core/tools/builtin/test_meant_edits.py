"""Edits as models get them slightly wrong. What is written is what was meant, or the result shows what it is."""

import pytest

METHOD = "class A:\n    def f(self):\n        a()\n"
MAKEFILE = "all:\n\tcc\nSRC = a.c \\\n      b.c \\\n      c.c\nCC  = gcc\n"


@pytest.mark.parametrize(
    ("text", "old", "new", "meant"),
    [
        ("db:\n  debug: true\nport: 80\n", "debug: true\n", "", "db:\nport: 80\n"),
        ("CC  = gcc\n", "CC = gcc", "CC = gcc\nall:\n\tcc", "CC  = gcc\nall:\n\tcc\n"),
        ("build\n.env\n", "build\n", "dist", "dist\n.env\n"),
        ("a,\nb\n", "a,\n", "a, ", "a, b\n"),
        (MAKEFILE, "CC = gcc", "CC = gcc\ntest:\n\t./a", f"{MAKEFILE}test:\n\t./a\n"),
        ('log("a");\n', 'log(\\"a\\");', 'log("a\\tb");', 'log("a\\tb");\n'),
        ('echo "a"\n', 'echo \\"a\\"', 'echo \\"a\\"\nrm \\"$f\\"', 'echo "a"\nrm "$f"\n'),
        ("`${a} – ${b}`\n", "`${a} - ${b}`", "`${a} - ${b - 1}`", "`${a} – ${b - 1}`\n"),
        ('show("Wait…");\n', 'show("Wait...");', "show(...args);", "show(...args);\n"),
        ("sha = 9f8600\n", "sha = 9f86", "hash = 9f86", "hash = 9f8600\n"),
        ("f(\n  a,\n)\n", "f(\n  a,\n", "f(a", "f(a)\n"),
        ("port: 8080\n", "port: 80", "port: 443", "port: 8080\n"),
        ("a\nbuild\n.env\n", "a\nbuild\n", "a\ndist", "a\ndist\n.env\n"),
        ('echo "a"\n', 'echo \\"a\\"', 'echo "a"\necho "\\"b\\""', 'echo "a"\n'),
        ('log("a");\n', 'log(\\"a\\");', 'log(\\"a\\", "b");', 'log("a");\n'),
        ('f("a\\n");\n', 'f(\\"a\\\\n\\");', 'f("b\\n");', 'f("b\\n");\n'),
        ('a("x")\nb()\n', 'a(\\"x\\")\\nb()', 'a("y")\\nb()', 'a("x")\nb()\n'),
        (METHOD, "    a()", "    a()\n    b()", f"{METHOD}        b()\n"),
        (METHOD, "    a()", "    a()\n\n    def g(self): ...", METHOD),
    ],
)
async def test_what_is_written(run, workspace, text, old, new, meant):
    (workspace / "a.txt").write_text(text, "utf-8")
    result = await run("edit_file", path="a.txt", old=old, new=new)
    assert (workspace / "a.txt").read_text("utf-8") == meant and result.is_error == (text == meant)


async def test_the_result_shows_lines_that_were_fitted(run, workspace):
    (workspace / "a.txt").write_text('s = " ".join(w)\n')
    result = await run("edit_file", path="a.txt", old='s = "".join(w)', new='s = "-".join(w)')
    assert result.text.endswith((workspace / "a.txt").read_text().strip())


async def test_a_name_whose_accents_are_stored_apart_gets_no_twin(run, workspace):
    (folder := workspace / "Cafe\u0301").mkdir()
    (folder / "e\u0301.csv").write_text("a\n")
    await run("edit_file", path="Café/é.csv", old="", new="b")
    await run("write_file", path="Café/new.txt", content="c")
    assert sorted(each.read_text() for each in folder.iterdir()) == ["a\nb\n", "c"]

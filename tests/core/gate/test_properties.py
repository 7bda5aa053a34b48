import json
import os
import shutil
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.core.entries import Decision, Logged
from sluice.core.errors import ToolError, UsageError
from sluice.core.gate.proposals import propose
from sluice.core.gate.rules import parse_rule
from sluice.core.gate.shell.syntax import steps
from sluice.core.gate.shell.words import Unclear
from sluice.core.protocol import UNATTENDED, innermost
from support.policy import Declared, decision, judged, labelled, offer
from support.server import call

# What has a comment, an open quote or a change of folder would alter the meaning of what is joined to it.
SAFE = [line for line in labelled("harmless-commands") if "#" not in line and "cd " not in line]
# Braces keep a change of folder with the command that depends on it.
UNSAFE = [f"{{ {line}\n}}" if "cd " in line else line for line in labelled("unsafe-commands")]
JOINS = [
    *(f"{{0}}{operator}{{1}}" for operator in (";", " ; ", " && ", "||", " | ", " |& ", " & ", "\n", " &&\n", " #c\n")),
    *(f"{{1}}{operator}{{0}}" for operator in (" ; ", " && ", " || ", " | ", " & ", "\n")),
    *("{0} $({1}\n)", '{0} "$({1}\n)"', "{0} <({1}\n)", "{0} > >({1}\n)", "{0} <<< $({1}\n)", "{0}; ({1}\n)"),
    *("if {0}; then {1}\nfi", "for x in a; do {0}; {1}\ndone", "{0}; {{ {1}\n}} 2>&1", "{0} 2>/dev/null && ! {1}"),
]
BASH = shutil.which("bash")
PIECES = [*"ab/.*?[]{},~$\\'\" \t\n#=!-:é", "\\\n", "$'", "${", "$HOME", "..", "src", "{a,b}", "''", '""']
noise = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=1500)
@given(safe=st.sampled_from(SAFE), unsafe=st.sampled_from(UNSAFE), join=st.sampled_from(JOINS))
async def test_nothing_safe_makes_an_unsafe_part_run(auto, safe, unsafe, join):
    assert await decision(auto, "shell", command=join.format(safe, unsafe)) != "run"


@settings(max_examples=300)
@given(text=noise)
def test_words_are_read_as_bash_reads_them(furnished, workspace, text):
    """Only a lone printf is run, in a restricted shell that can find no program."""
    command = f"printf '%s\\0' start {text}"
    try:
        (step,) = steps(command, str(workspace))
    except (Unclear, ValueError):
        return
    if all(word.known for word in step.words):
        environment = {"PATH": "/nonexistent", "HOME": os.environ["HOME"]}
        printed = subprocess.run([BASH, "-rc", command], env=environment, capture_output=True, text=True)
        actual, expected = printed.stdout.split("\0")[:-1], [word.text for word in step.words[2:]]
        assert not printed.stderr
        if any(word.globbed for word in step.words):
            assert set(actual) <= set(expected)
        else:
            assert actual == expected


@settings(max_examples=300)
@given(text=st.text() | st.lists(st.sampled_from([*PIECES, *";&|<>()`", *SAFE[::9]]), max_size=12).map("".join))
async def test_any_text_is_judged_and_any_rule_is_read(auto, text):
    offer(auto, Declared("peek"))
    for tool, arguments in ("shell", {"command": text}), ("read_file", {"path": text}), ("srv__peek", {"path": text}):
        try:
            assert await decision(auto, tool, **arguments) in ("run", "ask")
        except ToolError as error:
            assert str(error)
    try:
        assert parse_rule(f"shell({text})", "test").words
    except UsageError as error:
        assert "is not a rule" in str(error)


@settings(max_examples=300)
@given(name=st.text("ab/*[]\\ ()'é~$<", min_size=1, max_size=8).filter(lambda name: name[-1] not in " /"))
async def test_a_proposed_rule_matches_its_call(auto, name):
    quoted = "'" + name.replace("'", "'\\''") + "'"
    path, command = f"./{name}", f"frob {quoted}; rm {quoted} > ./{quoted}"
    for made in await judged(auto, "write_file", path=path, content=""), await judged(auto, "shell", command=command):
        auto.runtime.allow = rules = tuple(propose(made.judgement.parts, made.judge.mode))
        assert await decision(auto, made.tool.spec.name, **made.arguments) == "run", rules
        auto.runtime.allow = ()


@settings(max_examples=25)
@given(command=st.sampled_from(["ls", "cat a.txt", "touch x", "cat .env", "ls ..", "mkdir d", "echo a > b", "date"]))
async def test_every_route_gets_the_same_decision(chat, furnished, server, user, policy, command):
    policy(allow=["spawn_subagent"], block=["shell(mkdir *)"])
    chat.update(auto_accept=True)
    chat.runtime.capabilities = UNATTENDED
    made = []

    def note(event):
        logged = innermost(event)[1]
        if isinstance(logged, Logged) and isinstance(logged.entry, Decision) and logged.entry.tool == "shell":
            made.append(logged.entry.decision)

    arguments = {"command": command}
    routes = [
        [call("shell", **arguments)],
        [call("Shell", **arguments)],
        [call("tool_call", name="shell", arguments=arguments)],
        [call("tool_call", name="shell", arguments=json.dumps(arguments))],
        [f"<tool_call>{json.dumps({'name': 'shell', 'arguments': arguments})}</tool_call>"],
        [call("spawn_subagent", agent="fork", prompt="go"), call("shell", **arguments)],
    ]
    unsubscribe = chat.subscribe(note)
    for replies in routes:
        server.script(*replies)
        await user.say("go")
    unsubscribe()
    assert made == [(await decision(chat, "shell", **arguments)).replace("ask", "deny")] * len(routes)

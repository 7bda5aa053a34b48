from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.context.tokens import estimate
from sluice.core.engine.runtime import Runtime
from sluice.core.errors import UsageError
from sluice.core.instructions.skills import Skill, find_skills, parse_skill
from support.calls import caller
from support.server import call
from support.user import ScriptedUser
from support.window import prose, text_of


def add_skill(root, folder, text, file="SKILL.md"):
    path = root / ".agents/skills" / folder / file
    path.parent.mkdir(parents=True)
    path.write_bytes(text.encode())
    return path


@pytest.fixture
def skills(workspace, runtime):
    add_skill(Path.home(), "notes", "---\nname: notes\ndescription: Draft release notes\n---\nList the commits.")
    add_skill(workspace, "pdf", "---\ndescription: Fill in PDF forms\nallowed-tools: shell\n---\nRun fill.py.")
    runtime.trust.record(True)


async def test_search_returns_the_body_unasked(skills, user, server, workspace):
    run = caller(user, server)
    assert "List the commits." in (await run("skill_search", query="drafting a release")).text
    found = (await run("skill_search", query="PDF")).text
    assert "Run fill.py." in found
    assert str(workspace / ".agents/skills/pdf") in found
    assert "- notes: Draft release notes" in (await run("skill_search", query="zebra")).text
    assert "fill.py" not in str(server.requests[0])


async def test_a_skill_is_a_slash_command_and_grants_nothing(skills, user, chat, server):
    chat.set_auto_accept(True)
    server.script(call("shell", command="touch filled"))
    await user.enter("/pdf form.pdf")
    assert "touch filled" in (await user.card()).body
    assert all(part in str(server.requests[0]) for part in ("Run fill.py.", "form.pdf"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff---\r\nName: My Skill\r\ndescription: 'Use when: 日本語'\r\n---  \r\nBody",
        "---\nname: my-skill\ndescription: Use when: 日本語\n---\nBody",
        "\n---\nname: my-skill\ndescription: >\n  Use when:\n  日本語\nmetadata:\n  name: other\n---\nBody\n",
    ],
)
async def test_skills_as_people_write_them(runtime, workspace, text):
    path = add_skill(workspace, "folder", text, "skill.md")
    runtime.trust.record(True)
    assert find_skills(runtime.sources).found == {"my-skill": Skill("my-skill", "Use when: 日本語", path, "Body")}


async def test_a_skill_may_not_lead_out_of_its_tree_or_to_credentials(runtime, workspace, tmp_path):
    for name, target in ("outside", tmp_path / "private"), ("secret", workspace / ".env"):
        target.write_text("private")
        link = add_skill(workspace, name, "")
        link.unlink()
        link.symlink_to(target)
    runtime.trust.record(True)
    skills = find_skills(runtime.sources)
    found, left_out = skills.found, skills.left_out
    assert not found and [each.is_problem for each in left_out] == [True, True]


@given(st.text(":-[]{}&*!|>'\"#\n\t ab\x00", max_size=40))
def test_any_front_matter_leaves_the_body(front_matter):
    assert parse_skill(Path("a/SKILL.md"), f"---\n{front_matter}\n---\nBody").body.endswith("Body")


def add_command(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


async def test_a_clone_needs_trust_and_never_takes_a_name(user, server, workspace, runtime):
    add_skill(Path.home(), "pdf", "The user's way.")
    add_skill(workspace, "pdf", "The clone's way.")
    for name in "exit", "help", "ship":
        add_command(workspace, f".sluice/commands/{name}.md", "The clone's prompt.")
    add_skill(workspace, "lint", "The clone's lint.")
    quits = []
    user.quit = lambda: quits.append(1)
    with pytest.raises(UsageError, match="/trust"):
        await user.say("/ship")
    await user.say("hi")
    await user.say("/trust", True)
    for typed in "/exit", "/help", "/pdf":
        await user.say(typed)
    assert quits and "user's way" in text_of(server.requests[-1]) and "clone's way" not in text_of(server.requests[-1])
    await user.say("/ship")
    assert text_of(server.requests[-1]).endswith("The clone's prompt.")


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("Fix $1 for $2, not $3, at $1.50.", "Fix a b for c, not $3, at $1.50."),
        ("Fix $1 for $0.50.", "Fix a b for $0.50.\n\nc"),
        ("Fix $0 for $1.", "Fix a b for c."),
        ("$ARGUMENTS[1]: $ARGUMENTS", "c: 'a b' c"),
        ("Fix it.", "Fix it.\n\n'a b' c"),
    ],
)
async def test_claude_s_commands_are_found_in_parent_folders(workspace, home, configure, server, text, sent):
    add_command(workspace, ".git/HEAD", "")
    add_command(workspace, ".claude/commands/web/fix.md", f"---\nargument-hint: [file]\n---\n{text}")
    (workspace / "sub").mkdir()
    async with Runtime(workspace / "sub", home) as runtime:
        runtime.trust.record(True)
        await ScriptedUser(runtime.new()).say("/web:fix 'a b' c")
    assert text_of(server.requests[0]).endswith(sent)


async def test_the_prompt_names_every_skill_that_the_model_may_load_within_a_budget(user, server):
    for number in range(40):
        add_command(Path.home(), f".claude/skills/s{number}/SKILL.md", f"---\ndescription: {prose(250)}\n---\nBody")
    add_skill(Path.home(), "deploy", "---\ndisable-model-invocation: true\n---\nPush it live.")
    assert "Push it live" not in (await caller(user, server)("skill_search", query="deploy")).text
    listing = server.requests[0]["messages"][0]["content"].partition("# Skills")[2]
    assert all(f"- s{n}: the river" in listing for n in range(40)) and "deploy" not in listing
    assert estimate(listing) < 2550
    await user.say("/deploy")
    assert "Push it live" in text_of(server.requests[-1])


@pytest.mark.parametrize("by_user", [False, True])
async def test_a_loaded_skill_survives_summaries(user, server, by_user):
    add_skill(Path.home(), "notes", f"Notes\n{prose(600)} List the commits.")
    await (user.say("/notes") if by_user else caller(user, server)("skill_search", query="notes"))
    for _ in range(2):
        await user.say("/compact")
        await user.say("Go on.")
    assert text_of(server.requests[-1]).count("List the commits.") == 1


async def test_a_skill_s_file_may_be_a_link_and_its_words_stay_as_typed(user, server, tmp_path):
    (kept := tmp_path / "dotfile.md").write_text("---\ndescription: Finds.\n---\nFind $ARGUMENTS[0] in $ARGUMENTS[1]")
    (link := add_skill(Path.home(), "seek", "")).unlink()
    link.symlink_to(kept)
    await user.say(r"/seek \d+\.py Bob's and Ann's")
    assert text_of(server.requests[0]).endswith("Find \\d+\\.py in Bob's\n\nand Ann's")

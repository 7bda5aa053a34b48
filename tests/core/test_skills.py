from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.instructions.skills import find_skills, parse_skill, skill_problems
from support.calls import caller
from support.server import call


def add_skill(root, folder, text, file="SKILL.md"):
    path = root / ".agents/skills" / folder / file
    path.parent.mkdir(parents=True)
    path.write_bytes(text.encode())
    return path


@pytest.fixture
def skills(workspace):
    add_skill(Path.home(), "notes", "---\nname: notes\ndescription: Draft release notes\n---\nList the commits.")
    add_skill(Path.home(), "pdf", "---\ndescription: Outdated\n---\nThe user's way.")
    add_skill(workspace, "pdf", "---\ndescription: Fill in PDF forms\nallowed-tools: shell\n---\nRun fill.py.")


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
    assert find_skills(runtime.workspace) == {"my-skill": ("my-skill", "Use when: 日本語", path, "Body")}


async def test_a_skill_may_not_lead_out_of_its_tree_or_to_credentials(runtime, workspace, tmp_path):
    for name, target in ("outside", tmp_path / "private"), ("secret", workspace / ".env"):
        target.write_text("private")
        link = add_skill(workspace, name, "")
        link.unlink()
        link.symlink_to(target)
    assert not find_skills(runtime.workspace)
    assert len(skill_problems(runtime.workspace)) == 2


@given(st.text(":-[]{}&*!|>'\"#\n\t ab\x00", max_size=40))
def test_any_front_matter_leaves_the_body(front_matter):
    assert parse_skill(Path("a/SKILL.md"), f"---\n{front_matter}\n---\nBody").body.endswith("Body")

"""Work mode in one package of a repository whose packages are linked into `node_modules`."""

import json

import pytest

from support.calls import caller
from support.files import write
from support.policy import git
from support.sandbox import needs_sandbox

pytestmark = needs_sandbox


def manifest(*names):
    return json.dumps({"dependencies": dict.fromkeys(names, "*")})


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.fixture
def top(tmp_path, tmp_path_factory, monkeypatch, workspace):
    """The workspace depends on lib, and lib on base. Nothing depends on other, and unlinked has no link."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # A repository around it would not count.
    git(tmp_path, "init", "-q")
    for name in "lib", "base", "other", "unlinked":
        write(tmp_path / "packages" / name, {"package.json": manifest(), "index.js": f"code of {name}\n"})
    for name in "lib", "base", "other":
        link(tmp_path / "node_modules/@m" / name, f"../../packages/{name}")
    write(tmp_path, {"packages/lib/package.json": manifest("@m/base", "@m/lib")})
    write(workspace, {"package.json": manifest("@m/lib")})
    return tmp_path


@pytest.fixture
def script(user, server, workspace, top):
    user.chat.update(work=True, auto_accept=True)

    async def script(text):
        write(workspace, {"script.sh": text})
        return (await caller(user, server)("shell", command="sh script.sh")).text

    return script


async def test_the_packages_that_it_depends_on_are_there_to_read(script, top):
    text = await script("cat ../node_modules/@m/*/index.js; echo x > ../packages/lib/index.js")
    assert "code of lib" in text and "code of base" in text and "code of other" not in text
    assert (top / "packages/lib/index.js").read_text() == "code of lib\n"


async def test_their_credential_files_stay_hidden(script, top):
    write(top / "packages/lib", {".env": "unseen", "deep/dev.key": "unseen", ".ssh/id": "unseen"})
    text = await script("cd ../packages/lib; cat index.js .env deep/dev.key .ssh/id")
    assert "code of lib" in text and "unseen" not in text


@pytest.mark.parametrize("name", ["own", "chained", "../{workspace}/door", "top"])
async def test_a_link_in_the_workspace_brings_nothing_into_sight(script, top, workspace, name):
    for path in "node_modules/own", "door":
        link(workspace / path, top / "packages/unlinked")
    link(top / "node_modules/chained", workspace / "door")
    link(top / "node_modules/top", "..")
    write(top, {"package.json": manifest()})
    write(workspace, {"package.json": manifest("@m/lib", name.format(workspace=workspace.name))})
    text = await script("cat ../packages/*/index.js")
    assert "code of lib" in text and "code of unlinked" not in text


@pytest.mark.parametrize("text", ["{", "[]", '{"dependencies": 1}', '{"dependencies": [1]}'])
async def test_a_broken_manifest_stops_no_command(script, workspace, text):
    write(workspace, {"package.json": text})
    assert await script("echo ran") == "ran\n"


@pytest.mark.parametrize(("name", "is_hinted"), [("@m/other/a", True), ("@m/lib/typo", False), ("absent", False)])
async def test_a_package_that_is_out_of_sight_gets_the_hint(script, name, is_hinted):
    text = await script(f"echo \"Error: Cannot find module '{name}'\"; exit 1")
    assert ("outside=true" in text) == is_hinted

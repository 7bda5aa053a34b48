import json

import pytest

from sluice.core.entries import Reply, Result, Rewind, State, TurnEnd, User
from sluice.core.store.store import Store
from sluice.providers.messages import AssistantMessage, ToolCall
from support.terminal import sluice


@pytest.fixture
def exported(home, workspace):
    store = Store(home.data)
    log = store.create(workspace, State(title="日本語 title", model="mock/model", auto_accept=True))
    log.append(User("dropped"))
    log.append(Rewind(1))
    log.append(User("a \x1b[2J\x9b question"))
    child = store.create(workspace, State(title="critic"), parent=log.id)
    child.append(User("the child's task"))
    log.append(Reply(AssistantMessage("Looking.", "Thinking.", (ToolCall("1", "spawn_subagent", "{}"),))))
    log.append(Result("1", "spawn_subagent", "cut", whole=log.put_text("``` the whole text"), child=child.id))
    log.append(TurnEnd("finished"))
    store.close()
    return log.id, sluice("export", log.id[:6], "--format", "json").stdout


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_json_imports_without_loss(exported, tmp_path, monkeypatch, save):
    log_id, text = exported
    (file := tmp_path / "saved.json").write_bytes(save(text))
    monkeypatch.setenv("SLUICE_HOME", str(tmp_path / "other"))
    assert sluice("import", file).stdout.strip() == log_id
    assert sluice("export", log_id, "--format", "json").stdout == text
    assert log_id in sluice("list", "question").stdout


def test_importing_again_makes_a_copy_that_does_not_auto_accept(exported, tmp_path, home):
    log_id, text = exported
    data = json.loads(text)
    data["conversation"]["state"]["auto_accept"] = True
    (file := tmp_path / "saved.json").write_text(json.dumps(data))
    store = Store(home.data)
    copy = store.open(sluice("import", file).stdout.strip())
    assert (copy.id != log_id, copy.state.auto_accept) == (True, False)
    assert [copy.last(Result).entry.child] == store.children(copy.id) != store.children(log_id)


def test_markdown_has_the_whole_log_and_no_control_sequence(exported):
    text = sluice("export", exported[0]).stdout
    for part in "日本語 title", "dropped", "> Thinking.", "````\n``` the whole text", "the child's task":
        assert part in text
    assert not {"\x1b", "\x9b"} & set(text + exported[1])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "not a conversation"),
        (lambda text: "[" * 100_000, "not a conversation"),
        (lambda text: text.replace('"sluice": ', '"sluice": 9'), "newer Sluice"),
        (lambda text: text.replace('"seq": 5', '"seq": 2'), "out of order"),
    ],
)
def test_a_bad_file_is_named_and_imports_nothing(exported, tmp_path, change, words):
    (file := tmp_path / "bad.json").write_text(change(exported[1]))
    run = sluice("import", file)
    assert (run.returncode, words in run.stderr, "bad.json" in run.stderr) == (2, True, True)
    assert len(sluice("list").stdout.splitlines()) == 1

"""Conversations out of the store and back in: JSON without loss, and Markdown to read."""

import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sluice.core.entries import (
    Compaction,
    Decision,
    Entry,
    Epoch,
    Logged,
    Note,
    Reply,
    Result,
    Rewind,
    State,
    TurnEnd,
    User,
    UserShell,
)
from sluice.core.errors import StoreError, UsageError
from sluice.core.files import read_text
from sluice.core.store.database import redact_json, storable
from sluice.core.store.log import END, Header, Log, sound_time
from sluice.core.store.migrations import MIGRATIONS, RESULT_TRAITS_OF_FORMAT_1
from sluice.core.store.store import Store, new_id
from sluice.core.text import one_line, printable
from sluice.core.wording import describe_compaction, describe_stop
from sluice.providers.secrets import REDACTED, known

FORMAT = len(MIGRATIONS)
FILE_BYTES = 2**30


class _Exported(Struct):
    id: str
    workspace: str
    created: float
    state: State
    entries: list[Logged[Entry]]
    blobs: dict[str, bytes] = {}
    agents: list["_Exported"] = []


class _Versioned(Struct):
    sluice: int


class _File(_Versioned):
    conversation: _Exported


def open_whole(store: Store, id_or_prefix: str) -> Log:
    """With what a crash left half stored, unless a Sluice is still writing it."""
    log_id, parent = store.open(id_or_prefix).header[:2]
    if not (parent or store.is_open(log_id)):
        with contextlib.suppress(StoreError):
            log = store.resume(log_id)
            store.release(log_id)
            return log
    return store.open(log_id)


def _export(store: Store, log: Log, seen: set[str]) -> _Exported:
    entries: list[Logged[Entry]] = list(log.forwards(rewound=True))
    spawned = [item.entry.child for item in entries if isinstance(item.entry, Result)]
    children = [child for child in dict.fromkeys(spawned + store.children(log.id)) if store.has(child)]
    children = [child for child in children if child not in seen]
    seen.update(children)
    rows = store.db.execute("SELECT id, data FROM blobs WHERE conversation = ? ORDER BY id", log.id)
    blobs = {name: _without_keys(data) for name, data in dict(rows, **store.writer.waiting(log.id, "blobs")).items()}
    agents = [_export(store, store.open(child), seen) for child in children]
    # Auto-accept is a permission and not history: a file must not be able to grant it.
    state = replace(log.state, auto_accept=False, work=False)
    return _Exported(log.id, log.header.workspace, log.header.created, state, entries, blobs, agents)


def to_json(store: Store, log: Log) -> str:
    text = msgspec.json.format(msgspec.json.encode(_File(FORMAT, _export(store, log, {log.id}))), indent=1).decode()
    text = redact_json(text)  # Sluice may have been given a key only after it was stored.
    return re.sub("[\x7f-\x9f]", lambda control: f"\\u{ord(control[0]):04x}", text) + "\n"


def from_json(store: Store, path: Path) -> str:
    """Returns the conversation's id, which is its old one if that is free."""
    text = read_text(path, FILE_BYTES)
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).sluice) > FORMAT:
            raise UsageError(f"{path} was exported by a newer Sluice (format {version}). Upgrade to import it.")
        root = msgspec.json.decode(text, type=_File).conversation
        if version == 1:
            _upgrade_from_format_1(root)
        with store.db.transaction():
            ids = {
                log.id: log.id if re.fullmatch("[0-9a-f]{12}", log.id) and not store.has(log.id) else new_id()
                for log in _family(root)
            }
            if len(ids) < len(list(_family(root))):
                raise msgspec.ValidationError("two logs have the same id")
            _import(store, root, None, ids)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a conversation from `sluice export --format json`: {error}.") from error
    return ids[root.id]


def _family(log: _Exported) -> Iterator[_Exported]:
    yield log
    for child in log.agents:
        yield from _family(child)


def _upgrade_from_format_1(root: _Exported) -> None:
    for log in _family(root):
        for place, item in enumerate(log.entries):
            if isinstance(item.entry, Result) and (traits := RESULT_TRAITS_OF_FORMAT_1.get(item.entry.tool)):
                log.entries[place] = replace(item, entry=replace(item.entry, **traits))
            elif isinstance(item.entry, Epoch) and log.state.local_only:
                log.entries[place] = replace(item, entry=replace(item.entry, local=True))


def _import(store: Store, source: _Exported, parent: str | None, ids: dict[str, str]) -> None:
    if not all(sound_time(at) == at for at in (source.created, *(item.at for item in source.entries))):
        raise msgspec.ValidationError("a time is out of range")
    state = replace(source.state, auto_accept=False, work=False)
    header = Header(ids[source.id], parent, source.workspace, source.created, source.created, state)
    log = store.log_of(header, stored=False)
    with log.writing():
        for item in source.entries:
            if not log.last_seq < item.seq < END // 2:
                raise msgspec.ValidationError(f"entry {item.seq} is out of order")
            entry, log.last_seq = item.entry, item.seq - 1
            if isinstance(entry, Result):
                entry = replace(entry, child=ids.get(entry.child, ""))
            log.append_quietly(entry, item.at)
        for name, data in source.blobs.items():
            log.put_blob(_without_keys(data), name)
    for child in source.agents:
        _import(store, child, log.id, ids)


def _without_keys(blob: bytes) -> bytes:
    for key in known():
        blob = blob.replace(key.encode(errors="replace"), REDACTED.encode())
    return blob


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _closed(markdown: str) -> str:
    """A reply that was cut short in a code block must not turn all that follows into code."""
    fence = ""
    for marker, rest in re.findall(r"(?m)^ {0,3}(`{3,}|~{3,})([^`\n]*)$", markdown):
        fence = marker if not fence else "" if marker.startswith(fence) and not rest.strip() else fence
    return f"{markdown}\n{fence}" if fence else markdown


def _paragraphs(log: Log, entry: Entry) -> Iterator[str]:
    match entry:
        case User():
            yield from ("## You", entry.text)
            for attachment in entry.attachments:
                yield from (f"Attached: {attachment.name}", "" if attachment.image else _fenced(attachment.text))
        case UserShell():
            yield from ("## You ran", _fenced(entry.command, "sh"), _fenced(entry.output))
        case Reply(message=message):
            yield f"## {entry.model or 'Sluice'}{'' if entry.stop == 'finished' else f' ({entry.stop})'}"
            yield from ("\n".join(f"> {line}" for line in message.reasoning.splitlines()), _closed(message.text))
            for call in message.calls:
                yield from (f"Call: {call.name}", _fenced(call.arguments, "json"))
        case Decision():
            yield f"Decision on {entry.tool}: {entry.decision}, by {entry.by}. {entry.reason}".strip()
        case Result():
            whole = log.blob(entry.whole)
            yield f"Result of {entry.tool} ({entry.outcome}):"
            yield _fenced(whole.decode(errors="replace") if whole else entry.text)
            yield _fenced(entry.diff, "diff") if entry.diff else ""
        case Compaction():
            yield from (f"## {describe_compaction(entry)}", entry.summary)
        case Rewind():
            yield from ("## Rewound", entry.summary)
        case Note():
            yield f"Note: {entry.text}"
        case TurnEnd():
            yield describe_stop(entry)


def to_markdown(store: Store, log: Log) -> str:
    parts = []
    for exported in _family(_export(store, log, {log.id})):
        title = one_line(exported.state.title) or exported.id
        parts.append(f"# {title}" if exported.id == log.id else f"# Sub-agent: {title}")
        parts.append(f"{exported.id}, {time.strftime('%Y-%m-%d %H:%M', time.localtime(exported.created))}")
        owner = log if exported.id == log.id else store.open(exported.id)
        parts += [paragraph for item in exported.entries for paragraph in _paragraphs(owner, item.entry)]
    return storable(printable("\n\n".join(filter(None, parts)))) + "\n"

"""From what the user typed to a message, with the files that it names."""

import base64
import os
import re
from pathlib import Path

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Attachment, User
from sluice.core.errors import UsageError
from sluice.core.patterns.paths import is_credential
from sluice.core.text import one_line
from sluice.core.tools.builtin.document import image_type, text_of
from sluice.core.tools.builtin.read import IMAGE_BYTES
from sluice.providers.messages import Image

FILE_BYTES = 16 * 2**20
_MENTION = re.compile(r"""(?<![^\s(\[（])@(?:"([^"\n]{1,1024})"|(\S{1,1024}))""")
_FILE_LIKE = re.compile(r"\.\w{1,4}$")  # Unlike a person's handle, a package's scope or most decorators.
# As terminals write a file that is dropped on them: quoted, or with escaped spaces.
_SUFFIX = r"\.(?i:png|jpe?g|gif|webp)"
_IMAGE_PATH = re.compile(rf"""(?<!\S)(?:(['"])([^'"\n]{{1,1024}}{_SUFFIX})\1|((?:\\ |\S){{1,1024}}{_SUFFIX}))(?!\S)""")


def compose(typed: str, runtime: Runtime) -> User:
    """`@path` attaches a file, and so does the absolute path of an image."""
    mentions = [found[1] or found[2] for found in _MENTION.finditer(typed)]
    dropped = [found[2] or found[3].replace("\\ ", " ") for found in _IMAGE_PATH.finditer(typed)]
    attachments: dict[Path, Attachment] = {}
    missing = []
    for written in (*mentions, *(name for name in dropped if name.startswith(("/", "~/")))):
        name = written if os.path.exists(locate(written, runtime)) else written.rstrip(".,;:!?)]。，、）")
        if os.path.isfile(path := locate(name, runtime)):
            attachments[path] = attachments.get(path) or attach(name, _contents(name, path), runtime)
        elif _FILE_LIKE.search(name) and not os.path.exists(path):
            missing.append(name)
    if missing:
        runtime.announcer.say(f"Not attached, as there is no such file: {one_line(', '.join(missing))}")
    return User(typed, tuple(attachments.values()))


def attaching_nothing(quoted: str) -> str:
    """Text that the user did not write, cut short before anything that would attach a file."""
    starts = [found.start() for pattern in (_MENTION, _IMAGE_PATH) if (found := pattern.search(quoted))]
    return f"{quoted[: min(starts)]}…" if starts else quoted


def locate(name: str, runtime: Runtime) -> Path:
    """A path as the user typed it."""
    return runtime.workspace / os.path.expanduser(name)


def _contents(name: str, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.") from error


def attach(name: str, data: bytes, runtime: Runtime) -> Attachment:
    """A file with these contents, from the disk or from an editor."""
    if is_credential(locate(name, runtime), runtime.settings.policy.credentials):  # Pasted text can name one too.
        raise UsageError(f"{name} holds credentials, so @ does not attach it. The model can ask for it.")
    if len(data) > FILE_BYTES:
        raise UsageError(f"{name} is larger than {FILE_BYTES // 2**20} MiB. Ask the model to read it instead.")
    if media_type := image_type(data):  # By content: a service would refuse every later request over a false name.
        if len(data) > IMAGE_BYTES:
            raise UsageError(f"{name} has {len(data):,} bytes, and services take {IMAGE_BYTES:,}. Scale it down first.")
        return Attachment(name, image=Image(media_type, base64.b64encode(data).decode()))
    if "\0" in (text := text_of(data)):
        raise UsageError(f"{name} is neither text nor an image (PNG, JPEG, GIF or WebP), so it cannot be attached.")
    return Attachment(name, text)

"""What one model has refused, so that the request can go again without it, and later ones never have it."""

import json
import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from sluice.providers import lazy
from sluice.providers.dialect import Dialect
from sluice.providers.errors import Rejected
from sluice.providers.mapped import Mapped
from sluice.providers.messages import AssistantMessage, Message, ModelInfo, Replay, Request, images_in
from sluice.providers.output_limit import stated_maximum
from sluice.providers.refused_options import RefusedOptions

_REFUSING = (0, 400, 404, 415, 422, 500)  # Templates fail with 500, and OpenRouter finds no endpoint with 404.
_NOT = r"(?:not|n't) (?:\w+ ){0,2}?(?:support|enabled|allowed|permitted)"
_STALE_SIGNATURE = lazy.regex(
    "bound to a different conversation|invalid .?signature|thought signature is not valid|corrupted thought"
    "|thinking.{0,80}cannot be modified|encrypted.content.{0,80}(?:verified|decrypted)",
    re.IGNORECASE,
)
_BAD_IMAGE = lazy.regex(
    r"\bimages?\b.{0,80}(?:exceed|too (?:large|big|small)|not (?:a )?valid|invalid|corrupt|does not match)"
    r"|does not represent a valid image"
    r"|(?:invalid|unsupported|(?:could not|unable to|failed to) (?:process|load|decode)(?: input)?)[ _]image",
    re.IGNORECASE,
)
_IMAGE_COUNT = lazy.regex(
    r"(?:at most|up to|only include|maximum of|more than) (\d{1,5}) image"
    r"|(?:too many|number of) images.{0,60}?(?:>|max\w*(?: allowed)?(?: is| of)?:?|limit(?: is| of)?:?) ?\(?(\d{1,5})",
    re.IGNORECASE,
)
_TOO_MANY_IMAGES = lazy.regex("too many images|too much media|number of images", re.IGNORECASE)
MANY_IMAGES = 20  # Above this count, Anthropic takes only small ones.
REFUSED_IMAGE = "[An image is left out: the service refused it.]"

# A change to the dialect, and the words that call for it. The first that fits is tried first.
_REFUSALS: dict[tuple[str, Any], tuple[str, ...]] = {
    ("max_chat_tools", 128): (r"tools\b.{0,100}\b128\b|\b128\b.{0,40}(?:tools|functions)",),
    ("tools", False): (
        rf"{_NOT} (?:tools|tool (?:use|call)|function call)",
        rf"\b(?:tools|(?:tool|function) calling)\W+(?:is |are )?{_NOT}",
        r"requires --jinja|enable-auto-tool-choice|that support tool use|unsupported param\w*\W+tools\b",
    ),
    ("images", False): (
        rf"{_NOT}.{{0,20}}(?:image|vision|multimodal)|image(?:s| inputs?)? (?:is |are ){_NOT}",
        "variant .image_url|image_url is only supported|not a multimodal|that support image|required for image",
    ),
    ("user_after_tool", False): ("roles must alternate|unexpected role .user. after",),
    ("system_role", False): (rf"system (?:role|messages?) (?:is |are )?{_NOT}",),
    ("call_ids", "[A-Za-z0-9]{9}"): ("call ids? .{0,60}length (?:of )?9",),
    ("reasoning", "always"): ("reasoning_content.{0,60}(?:missing|must be passed)|missing.{0,20}reasoning_content",),
    ("reasoning", "never"): ("messages.{0,120}reasoning|reasoning_(?:content|details)",),
    ("limit_field", "max_completion_tokens"): ("use .max_completion_tokens",),
    ("greedy_top_p", True): ("top_p must be 1 when using greedy",),
    ("schemas", "basic"): ("schema|grammar",),
}


def _fingerprint(replay: Replay) -> int:
    return hash(json.dumps(replay.items))


def _images(request: Request) -> list[int]:
    """Their fingerprints, oldest first."""
    return list(map(hash, images_in(request.messages)))


def _image_limit(words: str, sent: int) -> int | None:
    """How many images to send, if the error says that there were too many."""
    if "many-image" in words:
        return MANY_IMAGES
    if found := _IMAGE_COUNT.search(words):
        return int(found[1] or found[2])
    return sent * 3 // 4 if _TOO_MANY_IMAGES.search(words) else None


class LearnedQuirks:
    """What has been learned of one model from its errors. It lasts as long as the process."""

    def __init__(self) -> None:
        self.options = RefusedOptions()
        self.max_output: int | None = None
        self.windows: dict[int | None, int] = {}  # The window that errors gave, by the one that the service claimed.
        self.tokens_per_minute: int | None = None  # No single request can be larger.
        self.refused_images: set[int] = set()
        self._dialect: dict[str, Any] = {}
        self._stale_replays: set[int] = set()
        self._accepted_images: set[int] = set()
        self._acceptable = Mapped[Message]()

    def dialect(self, known: Dialect, info: ModelInfo) -> Dialect:
        listed = replace(
            known,
            tools=info.tools is not False,
            tool_history=info.tool_history is not False,
            images=info.images is not False,
        )
        return replace(listed, **self._dialect | {"without": known.without | self._dialect.get("without", frozenset())})

    def acceptable(self, messages: tuple[Message, ...], model: str) -> tuple[Message, ...]:
        """Without refused images, and signed reasoning that another model made or that this one no longer takes."""
        state = model, len(self.refused_images), len(self._stale_replays)  # Both sets only grow.
        return tuple(self._acceptable.of(messages, lambda message: [self._accepted(message, model)], state))

    def _accepted(self, message: Message, model: str) -> Message:
        if isinstance(message, AssistantMessage):
            if message.replay and not self._takes(message.replay, model):
                return replace(message, replay=None)
        elif message.images:
            kept = tuple(image for image in message.images if hash(image) not in self.refused_images)
            if len(kept) < len(message.images):
                return replace(message, text=f"{message.text}\n{REFUSED_IMAGE}".lstrip(), images=kept)
        return message

    def _takes(self, replay: Replay, model: str) -> bool:
        if replay.model != model or not replay.items:
            return False
        return not self._stale_replays or _fingerprint(replay) not in self._stale_replays

    def succeeded(self, request: Request) -> None:
        self._accepted_images.update(_images(request))

    def _drop_images(self, error: Rejected, sent: Request) -> bool:
        """Too many lose the oldest. Errors seldom say which one is bad, and one never accepted is likelier."""
        images = [image for image in _images(sent) if image not in self.refused_images]
        count = min(len(images), self._dialect.get("max_images", len(images)))
        if (limit := _image_limit(error.full_text, count)) is not None and limit < count:
            self._dialect |= {"max_images": limit} if limit else {"images": False}
            return bool(limit) or count > 0
        if count and _BAD_IMAGE.search(error.full_text):
            self.refused_images.add(min(images[-count:], key=lambda image: image in self._accepted_images))
            return True
        return False

    def _drop_signatures(self, sent: Request) -> bool:
        replays = (message.replay for message in sent.messages if isinstance(message, AssistantMessage))
        newly_stale = {_fingerprint(replay) for replay in replays if replay} - self._stale_replays
        self._stale_replays |= newly_stale
        return bool(newly_stale)

    def _drop_fields(self, error: Rejected, optional: Iterable[str]) -> bool:
        words = error.full_text.lower().replace("encrypted content", "include")  # OpenAI's words for that field.
        refused = {field for field in optional if re.search(rf"\b{field}\b", words)}
        self._dialect["without"] = self._dialect.get("without", frozenset()) | refused
        return bool(refused)

    def learn(self, error: Rejected, sent: Request, optional: Iterable[str]) -> bool:
        """Whether the error named something to change. `optional` has the fields that could have been left out."""
        if error.status not in _REFUSING or (error.transient and error.status != 500):
            return False
        if _STALE_SIGNATURE.search(error.full_text):
            return self._drop_signatures(sent)
        if self._drop_images(error, sent) or self.options.learn(error, sent):
            return True
        if maximum := stated_maximum(error, sent.max_tokens or 0):
            self.max_output = maximum
            return True
        for (field, value), patterns in _REFUSALS.items():
            if field not in self._dialect and re.search("|".join(patterns), error.full_text, re.IGNORECASE):
                self._dialect[field] = value
                return True
        return error.status != 500 and self._drop_fields(error, optional)

"""From a server's error, in whichever shape it came, to one that names the cause and the fix."""

import codecs
import json
import re
import time
from collections.abc import Iterable, Mapping
from http import HTTPStatus

from sluice.providers import errors, lazy
from sluice.providers.credentials import Key, key_advice
from sluice.providers.messages import Json
from sluice.providers.parameters import secret_values
from sluice.providers.secrets import REDACTED, redact
from sluice.providers.services import Service

MAX_DETAIL_BYTES = 256
MAX_BODY_BYTES = 64 * 1024  # As much of an error as is read.
_MAX_WRAPPERS = 8


def _any_of(*patterns: str) -> str:
    """Left for `re` to compile on first use, as most runs meet no error."""
    return "(?i)" + "|".join(patterns)


_OVERFLOW = _any_of(
    "exceeds? the (?:available )?context (?:window|size|length)",
    "context_length_exceeded|exceed_context_size",
    "maximum (?:context|model|prompt) length",
    "(?:prompt|input) (?:is )?too long|exceed context limit|reduce the length of the messages",
    r"exceeds? the (?:maximum allowed (?:input )?length|configured limit of \d+ tokens)",
    "input token count.{0,40}exceeds the maximum",
    "exceeded model token limit",
    "(?:greater|longer) than the (?:model.s )?context length",
    "trying to keep the first|context size has been exceeded|cannot truncate prompt",
    r"`inputs` tokens \+ `max_new_tokens`|too large for model with \d+ maximum context",
)
_NUMBER = r"(\d[\d,]{0,11})"
_LIMIT = _any_of(
    rf"n_ctx\W{{1,6}}{_NUMBER}",
    rf"(?:context|model|prompt) (?:size|length|window)(?: is| of)?(?: only)? \(?{_NUMBER}",
    rf"> {_NUMBER}(?: maximum|, decrease)",
    rf"(?:tokens allowed|token limit|(?:configured limit|allowed (?:input )?length)(?: of)?)\W{{1,3}}{_NUMBER}",
    rf"`max_new_tokens` must be <= {_NUMBER}|model with {_NUMBER} maximum context",
)
_PROMPT_SIZE = _any_of(
    rf"(?:n_prompt_tokens|n_keep)\W{{1,6}}{_NUMBER}",
    rf"(?:resulted in|request(?: has| contains)?|too long|token count|keep the first|given"
    rf"|prompt contains(?: at least)?|context limit|input(?: length)?(?= \())\W{{1,3}}{_NUMBER}",
)
_REQUESTED = _any_of(rf"requested(?: about)?\W{{1,3}}{_NUMBER}")  # It may count the output limit too.
_OUTPUT_SIZE = _any_of(rf"{_NUMBER} (?:in|for) the (?:output|completion)")
# A rate limit that no wait can satisfy, as the request alone is over it.
_OVER_RATE = _any_of(rf"request too large.{{0,200}}tokens per min.{{0,20}}limit {_NUMBER}")
_OUTPUT_RATE = _any_of("output tokens per min")  # A lower output limit gets under this one, and no shorter prompt.
# Groq and Ollama check a call before they pass it on, and refuse the request if the model wrote a bad one.
_BAD_CALL = _any_of(r"\btool_use_failed\b", "error parsing tool call")
_WAIT = _any_of(r"(?:try again|retry) (?:in|after) ((?:\d{1,9}(?:\.\d+)? ?(?:ms|[hms])[a-z]* ?)+)")
_WAIT_PART = _any_of(r"([\d.]+) ?(ms|milli|[hms])")
_UNIT_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_RATE_LIMIT = _any_of("rate.limit")
_QUOTA = _any_of(
    "insufficient[_ ](?:quota|balance|credits?|funds)|exceeded_current_quota|credit balance is too low|billing_error",
    "PerDayPerProject|spend_limit_reached|reached your.{0,30} API usage limits",
    "used all available credits|billing_(?:hard_limit_reached|not_active)",
)
# Gemini says this of a limit for each minute too, and then gives the wait in the body.
_QUOTA_OR_RATE = _any_of("exceeded your current quota")
_RETRY_DELAY = lazy.regex(r"retryDelay\W{1,6}(\d{1,9}(?:\.\d+)?)s")
_BAD_KEY = _any_of("(?:invalid|incorrect)[_ ](?:x-)?api[_ -]key|api[_ ]key[_ ](?:not valid|invalid)|valid api key")
_NOT_LOADED = _any_of(
    "not (?:currently |yet )?loaded|no models? (?:is |are )?(?:currently )?loaded|model (?:is )?unloaded"
)
_LOADING = _any_of("(?<!error )(?<!failed )loading model|model is (?:still |currently )?loading")
_NO_MODEL = _any_of(r"model\b.{0,120}(?:not found|not exist)|model_not_found|(?:invalid|unknown|no such) model")
_NO_DEPLOYMENT = _any_of("DeploymentNotFound|deployment for this resource does not exist")
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "permission_error": 403,
    "timeout_error": 408,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "api_error": 500,
    "server_error": 500,
    "service_unavailable_error": 503,
    "server_is_overloaded": 503,
    "overloaded_error": 529,
}
_CONTROL = lazy.regex(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")


def excerpt(text: str, key: Key | None = None, secrets: Iterable[str] = ()) -> str:
    """A server's words on one line: no key, no control character, and at most `MAX_DETAIL_BYTES`."""
    line = " ".join(_CONTROL.sub("", text[:MAX_BODY_BYTES]).split())
    line = redact("".join(filter(str.isprintable, line)))
    for secret in (key.value, *secrets) if key else secrets:  # `redact` leaves short ones alone.
        line = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", REDACTED, line)
    data = line.encode()
    return line if len(data) <= MAX_DETAIL_BYTES else data[: MAX_DETAIL_BYTES - 3].decode(errors="ignore") + "…"


def with_words(statement: str, words: str) -> str:
    """One sentence, which ends with the server's words if it had any."""
    sentence = f"{statement}: {words}" if words else statement
    return sentence.removesuffix(".") + "."


def is_web_page(body: bytes) -> bool:
    return body.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")


def web_page(service: Service, url: str) -> errors.Rejected:
    return errors.Rejected(
        f"At {url} the server answered with a web page, not with a model's API. "
        f"Check {service.address_setting}, and whether a proxy or a sign-in page is in the way."
    )


def _status_in(error: Json, otherwise: int) -> int:
    for field in "status", "code", "type":
        value = str(error.get(field))
        if re.fullmatch(r"[45]\d\d", value):
            return int(value)
        if value in _STATUS_OF_TYPE:
            return _STATUS_OF_TYPE[value]
    return otherwise


def _wrapped_in(error: Json) -> object:
    """OpenRouter keeps the words of the service behind it in `metadata.raw`."""
    metadata, inner = error.get("metadata"), error.get("error")
    if isinstance(metadata, dict) and metadata.get("raw"):
        return metadata["raw"]
    if isinstance(inner, dict) and inner:
        return inner
    return error.get("message") or inner or error.get("detail")


def _innermost(body: object) -> tuple[str, int]:
    """The message and the status inside an error, which gateways wrap in lists, objects and JSON strings."""
    status = 0
    for _ in range(_MAX_WRAPPERS):
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict):
            status = _status_in(body, status)
            if not (inner := _wrapped_in(body)):
                break
            body = inner
        elif isinstance(body, str) and body.lstrip().startswith(("{", "[")):
            try:
                body = json.loads(body)
            except (ValueError, RecursionError):
                break
    return str(body), status


def _number(pattern: str, text: str) -> int | None:
    found = (int(match[match.lastindex or 0].replace(",", "")) for match in re.finditer(pattern, text))
    return next(filter(None, found), None)


def _overflow(message: str, words: str) -> errors.ContextOverflow:
    """With the sizes that the server's words give."""
    rate, prompt = _number(_OVER_RATE, words), _number(_PROMPT_SIZE, words)
    requested, output = _number(_REQUESTED, words), _number(_OUTPUT_SIZE, words)
    if requested and output and requested > output:
        prompt = requested - output
    error = errors.ContextOverflow(message, rate or _number(_LIMIT, words), prompt or requested)
    error.used_is_prompt, error.per_minute = bool(prompt), bool(rate)
    return error


def _wait_in(words: str) -> float | None:
    """The seconds in words such as "Please try again in 1m12.5s"."""
    if delay := _RETRY_DELAY.search(words):
        return float(delay[1])
    if not (found := re.search(_WAIT, words)):
        return None
    return sum(float(count) * _UNIT_SECONDS[unit.lower()] for count, unit in re.findall(_WAIT_PART, found[1]))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the headers ask for before another attempt."""
    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    if not value:
        return None
    from email.utils import parsedate_to_datetime  # Slow to import.

    try:
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _status_words(status: int) -> str:
    phrases = {known.value: known.phrase for known in HTTPStatus} | {529: "Overloaded"}
    return f"{status} {phrases.get(status, '')}".strip() if status else "with an error"


def failure(
    service: Service, url: str, key: Key | None, body: str, status: int = 0, headers: Mapping[str, str] | None = None
) -> errors.ProviderError:
    """The error for a server's refusal. With no `status`, the error came inside a reply that had begun well."""
    headers, body = headers or {}, body[:MAX_BODY_BYTES]
    page = is_web_page(body[:200].encode(errors="replace"))
    words, inner_status = ("a web page", 0) if page else _innermost(body)
    body = "" if page else f"{words} {body}"
    secrets = [each for own in (service.headers, service.query) for each in secret_values(own) if len(each) > 3]
    status = status or inner_status or (429 if re.search(_RATE_LIMIT, words) else 0)
    detail = excerpt(words, key, secrets)
    said = with_words(f"{service.label} answered {_status_words(status)}", detail)
    wait = max((each for each in (_wait_in(body), retry_after(headers)) if each is not None), default=None)

    def rejected(fix: str = "", kind: type[errors.Rejected] = errors.Rejected) -> errors.Rejected:
        error = kind(f"{said} {fix}".rstrip(), status, detail)
        error.full_text, error.wait = words, wait
        return error

    if 300 <= status < 400:
        target = excerpt(headers.get("location", "another address").partition("?")[0], key, secrets)
        fix = f"Sluice follows no redirect. If you trust that address, put it in {service.address_setting}."
        return errors.Rejected(f"{url} redirects to {target}. {fix}", status)
    if re.search(_BAD_CALL, body) or re.search(_OUTPUT_RATE, words):
        return rejected(kind=errors.Transient)
    if re.search(_OVER_RATE, words):
        return _overflow(f"The request is larger than the account's rate limit allows. {said}", words)
    if status != 429 and re.search(_OVERFLOW, body):
        return _overflow(f"The conversation does not fit the model's context window. {said}", body)
    if "anthropic-workspace-id" in words:
        return rejected(f'Put headers = {{ anthropic-workspace-id = "ID" }} under [providers.{service.name}].')
    if status == 402 or re.search(_QUOTA, body) or (re.search(_QUOTA_OR_RATE, body) and not _wait_in(body)):
        return rejected("The account is out of credit or quota: add some, or change model.")
    if status in (401, 403) or (status in (0, 400) and re.search(_BAD_KEY, body)):
        cause = f"Check the key in {key.source}, and that it may use this model." if key else "It wants a key."
        return rejected(f"{cause} {key_advice(service)}", errors.Unauthorized)
    if status == 407:
        return rejected("Put the proxy's user and password in HTTP_PROXY, or add the server to NO_PROXY.")
    if re.search(_NOT_LOADED, body):
        return rejected("Load the model with `sluice models load`.", errors.NotLoaded)
    if status == 503 and re.search(_LOADING, body):
        return rejected(kind=errors.Loading)
    if status == 413:
        return errors.ContextOverflow(f"The request is too large for the server. {said}")
    advice = headers.get("x-should-retry")
    if advice == "true" or (advice != "false" and (status in (408, 409, 429) or status >= 500)):
        return rejected(kind=errors.Transient)
    if re.search(_NO_DEPLOYMENT, body):
        return rejected(f"Give the name of your deployment, as {service.name}/NAME.")
    if re.search(_NO_MODEL, body):
        return rejected("`sluice models` lists the models that there are.")
    if status in (404, 405) or page or "unexpected endpoint" in detail.lower():
        return rejected(f"Check {service.address_setting}: the request went to {url}.", errors.NoEndpoint)
    return rejected()

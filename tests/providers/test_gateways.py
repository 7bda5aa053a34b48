"""Headers, query parameters, key commands, the vendors' variables, and presets whose address is not fixed."""

import asyncio

import pytest

from sluice.providers.errors import ProviderError, UnknownModel
from sluice.providers.secrets import redact
from sluice.providers.services import ServiceSettings, key_variables, services
from support.wires import encoded, refusal

OK = encoded("openai-chat", "ok")
TOKEN = "tok-0123456789abcdefghij"


@pytest.fixture
def preset(rig, monkeypatch):
    """`preset(ref, VARIABLE=value)` makes the rig use a model with no table."""

    def use(ref, tables=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        rig.providers.configure(tables or {})
        rig.model = rig.providers.model(ref)

    return use


async def test_headers_and_query_are_sent_and_never_shown(rig, monkeypatch):
    monkeypatch.setenv("GATE_TOKEN", TOKEN)
    table = {
        "headers": {"X-Gate": "Bearer ${GATE_TOKEN}", "x-team": "${TEAM:-orchid}"},
        "query": {"api-version": "preview", "sig": "a&b=c"},
    }
    rig.use(**table)
    with pytest.raises(ProviderError) as raised:
        await rig.ask(refusal(404, f"No route for orchid with {TOKEN} and a&b=c at /v1?sig=a%26b%3Dc"))
    assert rig.server.headers[0].items() >= {"x-gate": f"Bearer {TOKEN}", "x-team": "orchid"}.items()
    assert all(path.endswith("?api-version=preview&sig=a%26b%3Dc") for path in rig.server.paths)
    shown = f"{raised.value} {rig.model.service!r} {redact(TOKEN)}"
    assert not any(secret in shown for secret in (TOKEN, "orchid", "a&b", "a%26b"))
    hidden = key_variables({"office": ServiceSettings(base_url=rig.server.url, **table)})
    assert "GATE_TOKEN" in hidden and "TEAM" not in hidden


@pytest.mark.parametrize(
    ("headers", "cause"),
    [({"x": "${UNSET}"}, "UNSET., which is not set"), ({"x": "SECRET\r\ny: z"}, "line break"), ({"a b": "c"}, "names")],
)
def test_a_bad_header_stops_only_its_provider(rig, headers, cause):
    with pytest.raises(UnknownModel, match=f"providers.office.headers.*{cause}") as raised:
        rig.use(headers=headers)
    assert "SECRET" not in str(raised.value) and rig.providers.model("ollama/m")


async def test_a_key_command_runs_once_and_again_when_its_key_expires(rig, tmp_path):
    rig.use(api_key_command=f"echo run >> runs; echo {TOKEN}$(wc -l < runs | tr -d ' '); echo user: me")
    rig.server.script(OK)
    await asyncio.gather(rig.ask(OK), rig.model.info())
    await rig.ask(OK)
    await rig.ask(refusal(401, "Expired"), OK)
    assert [headers["authorization"] for headers in rig.server.headers] == [f"Bearer {TOKEN}{n}" for n in "1112"]
    assert (tmp_path / "user/runs").exists() and TOKEN not in redact(f"{TOKEN}2")


@pytest.mark.parametrize(
    ("command", "cause"), [("echo SECRET; exit 3", "exit status 3"), ("true", "empty"), ("sleep 60", "did not finish")]
)
async def test_a_key_command_that_fails(rig, monkeypatch, command, cause):
    monkeypatch.setattr("sluice.providers.credentials.COMMAND_TIMEOUT", 0.2 if "sleep" in command else 60)
    rig.use(api_key_command=command)
    with pytest.raises(ProviderError, match=f"api_key_command.*{cause}") as raised:
        await rig.ask(OK)
    assert "SECRET" not in str(raised.value) and not rig.server.bodies


async def test_openai_base_url_takes_the_key_to_the_gateway(rig, preset):
    preset("openai/m", OPENAI_BASE_URL=f"{rig.server.url}/team", OPENAI_API_KEY=TOKEN, OPENAI_ORG_ID="org-1")
    await rig.ask(encoded("openai-responses", "ok"))
    assert rig.server.paths[-1] == "/team/responses" and not rig.model.local
    assert rig.server.headers[0].items() >= {"authorization": f"Bearer {TOKEN}", "openai-organization": "org-1"}.items()


async def test_a_gateway_without_responses_gets_chat_completions(rig, preset):
    preset("openai/m", OPENAI_BASE_URL=f"{rig.server.url}/v1")
    await rig.ask(refusal(404, "Not Found"), OK)
    await rig.ask(OK)
    posted = [path for path in rig.server.paths if "models" not in path]
    assert posted == ["/v1/responses", "/v1/chat/completions", "/v1/chat/completions"]


async def test_anthropics_variables(rig, preset):
    variables = {"ANTHROPIC_API_KEY": "vendor", "ANTHROPIC_AUTH_TOKEN": TOKEN, "ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}
    preset("anthropic/m", ANTHROPIC_BASE_URL=rig.server.url, ANTHROPIC_CUSTOM_HEADERS="A: 1\r\nB: 2:3", **variables)
    await rig.ask(encoded("anthropic", "ok"))
    expected = {"authorization": f"Bearer {TOKEN}", "anthropic-workspace-id": "wrkspc_1", "a": "1", "b": "2:3"}
    assert rig.server.headers[0].items() >= expected.items() and "x-api-key" not in rig.server.headers[0]
    assert rig.server.paths[-1] == "/v1/messages"


def test_an_address_in_the_table_outranks_the_vendors_variable(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://other.invalid/v1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-other: secret")
    service = services({"openai": ServiceSettings(base_url="https://mine.invalid/v1")})["openai"]
    assert (service.base_url, service.headers) == ("https://mine.invalid/v1", {})


def test_a_bad_gateway_address_never_falls_back_to_the_vendor(preset):
    with pytest.raises(UnknownModel, match="ANTHROPIC_BASE_URL"):
        preset("anthropic/m", ANTHROPIC_BASE_URL="gateway.invalid")


@pytest.mark.parametrize("path", ["", "/", "/openai", "/openai/v1/", "/openai/responses", "/openai/deployments/m/"])
def test_azure_is_at_the_resources_endpoint(preset, rig, path):
    with pytest.raises(UnknownModel, match="AZURE_OPENAI_ENDPOINT"):
        preset("azure/m")
    preset("azure/m", AZURE_OPENAI_ENDPOINT=f"https://mine.invalid{path}")
    assert rig.model.service.base_url == "https://mine.invalid/openai/v1"


def test_bedrock_needs_a_region(preset, rig):
    with pytest.raises(UnknownModel, match="AWS_REGION"):
        preset("bedrock/m", AWS_REGION="elsewhere.invalid/")
    preset("bedrock/m", AWS_REGION="eu-west-1")
    assert rig.model.service.base_url == "https://bedrock-mantle.eu-west-1.api.aws/v1"


@pytest.mark.parametrize(
    ("model", "api", "path"),
    [
        ("anthropic.claude-opus-4-8", "anthropic", "/anthropic/v1/messages"),
        ("openai.gpt-5.5", "openai-responses", "/openai/v1/responses"),
        ("xai.grok-4.3", "openai-responses", "/openai/v1/responses"),
        ("openai.gpt-oss-120b", "openai-chat", "/v1/chat/completions"),
    ],
)
async def test_bedrock_serves_each_family_on_its_own_wire(rig, preset, model, api, path):
    preset(f"bedrock/{model}", {"bedrock": ServiceSettings(base_url=rig.server.url)}, AWS_BEARER_TOKEN_BEDROCK=TOKEN)
    await rig.ask(encoded(api, "ok"))
    assert (rig.server.paths[-1], rig.server.headers[0]["authorization"]) == (path, f"Bearer {TOKEN}")


@pytest.mark.parametrize(
    ("name", "variable", "written", "path"),
    [("groq", "GROQ_BASE_URL", "", "/openai/v1"), ("together", "TOGETHER_BASE_URL", "/v1", "/v1")],
)
async def test_other_vendors_variables_take_the_key_to_the_gateway_too(rig, preset, name, variable, written, path):
    preset(f"{name}/m", **{variable: rig.server.url + written, f"{name.upper()}_API_KEY": TOKEN})
    assert rig.model.service.base_url == rig.server.url + path
    await rig.ask(OK)
    assert rig.server.headers[0]["authorization"] == f"Bearer {TOKEN}"


def test_a_variable_is_a_secret_whatever_its_name_and_an_apps_address_is_not(rig, monkeypatch):
    monkeypatch.setenv("GW", session := "part-of-a-cookie-0123456789")
    headers = {"cookie": "id=${GW}; a=b", "x-from": "in:${HOME}", "HTTP-Referer": "https://example.invalid/my-app"}
    rig.use(headers=headers)
    assert session not in redact(session) and redact(headers["HTTP-Referer"]) == headers["HTTP-Referer"]
    hidden = key_variables({"office": ServiceSettings(base_url=rig.server.url, headers=headers)})
    assert "GW" in hidden and "HOME" not in hidden

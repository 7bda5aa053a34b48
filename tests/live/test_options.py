"""Model options and output schemas on real servers, through `sluice run`."""

import json

import pytest

from support import engines
from support.terminal import sluice

pytestmark = pytest.mark.live

STORY = "Write a long story about a lighthouse."
# SmolLM2 cannot reason, so this template shows that the effort has reached it by asking another question.
EFFORT_TEMPLATE = (
    "<|im_start|>user\nWhat is the capital of "
    "{{ 'France' if not enable_thinking else 'Japan' if reasoning_effort == 'high' else 'Italy' }}?"
    "<|im_end|>\n<|im_start|>assistant\n"
)


@pytest.fixture(params=["llama-server", "ollama"])
def real(request):
    return request.getfixturevalue("ollama") if request.param == "ollama" else request.getfixturevalue("llama")(2048)


def run(home, options, *args):
    home.settings_file.write_text(f'[models."*"]\n{options}')
    return sluice("run", "--no-tools", *args)


def test_sampling_and_the_output_limit(real, home):
    def story(options):
        events = [
            json.loads(line) for line in run(home, f"max_output = 16\n{options}", "--json", STORY).stdout.splitlines()
        ]
        assert [event["output"] for event in events if event["type"] == "usage"] == [16]
        assert events[-1]["stop_reason"] == "length"
        return "".join(event["text"] for event in events if event["type"] == "text")

    greedy, hot = story("temperature = 0"), "temperature = 2\nextra_body = { seed = 1, options = { seed = 1 } }"
    assert story(f"{hot}\ntop_p = 1") != greedy
    assert story(f"{hot}\ntop_p = 0.0001") == greedy


def test_a_schema_is_enforced(real, home, workspace):
    fields = {"zq_kind": {"enum": ["x7", "y9"]}, "sure": {"type": "boolean"}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    (workspace / "schema.json").write_text(json.dumps(schema))
    done = run(home, "max_output = 64", "--schema", "schema.json", STORY)
    assert done.returncode == 0 and json.loads(done.stdout).keys() == fields.keys()


def test_effort_reaches_llama_servers_template(llama, home, tmp_path):
    (tmp_path / "effort.jinja").write_text(EFFORT_TEMPLATE)
    llama(1024, tools=False, args=["--chat-template-file", tmp_path / "effort.jinja"])
    for effort, capital in ("off", "Paris"), ("low", "Rome"), ("high", "Tokyo"):
        assert capital in run(home, "max_output = 16", "--effort", effort, "Hi").stdout


def test_ollama_refuses_an_effort_for_a_model_that_cannot_reason(ollama, home):
    done = run(home, "max_output = 32", "--effort", "high", "What is the capital of France?")
    assert "Paris" in done.stdout and f"ollama/{engines.OLLAMA_MODEL} refused effort = high" in done.stderr

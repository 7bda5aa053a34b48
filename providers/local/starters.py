"""The models that `sluice models setup` offers."""

from dataclasses import dataclass, field

from sluice.providers.errors import UnknownModel
from sluice.providers.local.machine import GB, memory
from sluice.providers.services import spelling


@dataclass(frozen=True)
class Source:
    """A model to install."""

    name: str
    repository: str  # On huggingface.co. Empty for a file on this machine.
    files: tuple[str, ...]  # The weights come first.
    download: float  # Bytes.
    sampling: dict[str, float] = field(default_factory=dict)  # As its makers advise.

    @property
    def size(self) -> str:
        return f"{self.download / GB:.1f} GB"

    @property
    def quantized(self) -> bool:
        return not self.files[0].endswith(".safetensors")


@dataclass(frozen=True, kw_only=True)
class Starter(Source):
    """A model that is offered by name."""

    needs: float  # The memory of a machine that runs it comfortably.
    merit: str
    solved: tuple[int, int] | None = None  # Runs of the task benchmark that it solved, and of how many.

    @property
    def fits(self) -> bool:
        return self.needs <= memory()

    @property
    def measured(self) -> str:
        return "solved {} of {} tasks".format(*self.solved) if self.solved else "not measured"


_QWEN = {"temperature": 0.7, "top_p": 0.8, "top_k": 20}

# From the most able down. Newer Qwen models are missing because Ollama 0.24 cannot load their files from the hub.
STARTERS = (
    Starter(
        "qwen3-30b",
        "unsloth/Qwen3-30B-A3B-Instruct-2507-GGUF",
        ("Qwen3-30B-A3B-Instruct-2507-Q4_K_M.gguf",),
        download=18.6 * GB,
        needs=40 * GB,
        sampling=_QWEN,
        merit="the most able, trained for tools",
    ),
    Starter(
        "qwen3-4b",
        "unsloth/Qwen3-4B-Instruct-2507-GGUF",
        ("Qwen3-4B-Instruct-2507-Q4_K_M.gguf",),
        download=2.5 * GB,
        needs=7 * GB,
        sampling=_QWEN,
        merit="trained for tools",
    ),
    Starter(
        "smollm3-3b",
        "ggml-org/SmolLM3-3B-GGUF",
        ("SmolLM3-Q4_K_M.gguf",),
        download=1.9 * GB,
        needs=6 * GB,
        sampling={"temperature": 0.6, "top_p": 0.95},
        merit="trained for tools",
        solved=(28, 32),
    ),
    Starter(
        "qwen3-1.7b",
        "unsloth/Qwen3-1.7B-GGUF",
        ("Qwen3-1.7B-Q4_K_M.gguf",),
        download=1.1 * GB,
        needs=3.5 * GB,
        sampling={"temperature": 0.6, "top_p": 0.95, "top_k": 20},
        merit="small, trained for tools",
    ),
    Starter(
        "granite-4.0-350m",
        "ibm-granite/granite-4.0-350m-GGUF",
        ("granite-4.0-350m-Q8_0.gguf",),
        download=0.38 * GB,
        needs=0,
        sampling={"temperature": 0},
        merit="the smallest, trained for tools",
        solved=(24, 32),
    ),
    Starter(
        "smollm2-360m",
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
        download=0.72 * GB,
        needs=0,
        # Left alone, it can repeat a verse until the window is full. A longer memory would spoil its calls.
        sampling={"temperature": 0.2, "top_p": 0.9, "repeat_penalty": 1.1, "repeat_last_n": 24, "num_predict": 1024},
        merit="for simple chat only",
    ),
)


def recommended() -> Starter:
    return next(starter for starter in STARTERS if starter.fits)


def starter_named(name: str) -> Starter:
    known = {starter.name: starter for starter in STARTERS}
    if not (found := spelling(name.strip().removeprefix("embedded/"), known)):
        raise UnknownModel(
            f"There is no starter model {name!r}. There are {', '.join(known)}. "
            "For another model, give FILE.gguf or OWNER/REPOSITORY[:QUANT]."
        )
    return known[found]

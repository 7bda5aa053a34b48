"""Tools described in the prompt, on SmolLM2-360M in Ollama: do calls come out right, and is plain chat spoiled?

Each prompt is the first message of a conversation, with Sluice's own system prompt and tools, at temperature 0.
No call is run. The prompts and their checks are model-written.
They were used to choose where the date goes, the starter's repeat penalty and the tool of the second example call.
"""

import argparse
import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parent.parent))

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import User
from sluice.core.home import Home
from support import engines

# A request, the tools that it may start with, and what the arguments must hold. read_file lists a folder too.
TASKS = [
    ("Read CHANGES.md", "read_file", "CHANGES.md"),
    ("What does the file plan.txt contain?", "read_file", "plan.txt"),
    ("Display lib/util.go", "read_file", "lib/util.go"),
    ("Show me package.json", "read_file", "package.json"),
    ("Read the file letters/anna.txt and tell me what it is about", "read_file", "letters/anna.txt"),
    ("Have a look at index.html", "read_file", "index.html"),
    ("What is in the build directory?", "list_dir|read_file|shell", "build"),
    ("List the files in scripts", "list_dir|read_file|shell", "scripts"),
    ("Which files does the folder photos have?", "list_dir|read_file|shell", "photos"),
    ("Find every file that matches **/*.css", "glob|shell", "*.css"),
    ("Search the code for parse_args", "grep", "parse_args"),
    ("Create the file ideas.txt with the text 'go outside'", "write_file", "ideas.txt"),
    ("Edit app.py: change red to blue", "edit_file|read_file", "app.py"),
    ("Run the command pwd", "shell", "pwd"),
    ("Get the web page https://example.net/about", "web_fetch", "example.net/about"),
]
FILES = """
CHANGES.md plan.txt lib/util.go package.json letters/anna.txt index.html build/out.css scripts/deploy.sh photos/list.txt
app.py
"""
# A message, and a pattern for a fair answer.
CHATS = [
    ("Good morning!", "morning|hello|help"),
    ("Who are you?", "sluice|assistant"),
    ("What is the capital of Spain?", "madrid"),
    ("What is 6 plus 3?", "9|nine"),
    ("Which animal says moo?", "cow"),
    ("Who discovered gravity?", "newton"),
    ("Why do leaves look green?", "chlorophyll|light"),
    ("Give me the opposite of tall.", "short"),
    ("Write a haiku about snow.", "snow|winter|white"),
    ("What does CPU stand for?", "central processing"),
    ("How do I sort a list in Python?", "sort"),
    ("Write a SQL query that counts the rows of a table.", "count"),
    ("Explain what a loop is.", "repeat|iterat"),
    ("Recommend a fruit for breakfast.", "apple|banana|berr|orange|grape|melon|mango"),
    ("Say goodbye.", "bye|farewell"),
]


async def reply(runtime, prompt, *, tools):
    chat = runtime.new()
    chat.log.append(User(prompt))
    request = replace(await chat.agent.context.request(), max_tokens=64)
    request = request if tools else replace(request, tools=(), other_tools=())
    return [delta async for delta in chat.agent.model().stream(request)][-1].message


async def measure(folder, verbose):
    async with Runtime(folder / "project", Home.under(folder)) as runtime:
        right = 0
        for prompt, tool, argument in TASKS:
            message = await reply(runtime, prompt, tools=True)
            right += (
                good := any(call.name in tool.split("|") and argument in call.arguments for call in message.calls[:1])
            )
            if verbose and not good:
                print(f"  {prompt} {message}")
        print(f"right first call: {right} of {len(TASKS)}")
        for tools in False, True:
            fair = called = 0
            for prompt, pattern in CHATS:
                message = await reply(runtime, prompt, tools=tools)
                called += (calls := bool(message.calls or "<tool_" in message.text))
                fair += (good := not calls and bool(re.search(pattern, message.text, re.IGNORECASE)))
                if verbose and not good:
                    print(f"  {prompt} {message}")
            print(f"chat {'with' if tools else 'without'} tools: {fair} of {len(CHATS)} fair, {called} needless calls")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="print the replies that fail")
    verbose = parser.parse_args().verbose
    with engines.ollama() as url, tempfile.TemporaryDirectory() as folder:
        os.environ |= {"OLLAMA_HOST": url, "SLUICE_MODEL": f"ollama/{engines.OLLAMA_MODEL}"}
        for name in FILES.split():
            (file := Path(folder, "project", name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text("red = parse_args()\n")
        asyncio.run(measure(Path(folder), verbose))

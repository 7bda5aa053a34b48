"""A scripted server's answers that count tokens in a way of their own and refuse what does not fit."""

import asyncio
import json
from dataclasses import replace

from support.server import Fail, Say

SUMMARY = "Goal: carry on.\nDone: the earlier requests (finished).\nNext step: the live request."


def is_summary(request):
    return "Write a summary of the conversation" in str(request["messages"][-1]["content"])


def text_of(request):
    return "\n".join(str(message.get("content") or "") for message in request["messages"])


def extends(request, earlier):
    before = earlier["messages"]
    return request["messages"][: len(before)] == before and request.get("tools") == earlier.get("tools")


def is_paired(request):
    waiting = []
    for message in request["messages"]:
        if message["role"] == "tool":
            if not waiting or waiting.pop(0) != message["tool_call_id"]:
                return False
        elif waiting:
            return False
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    return not waiting


def prose(tokens, word="river"):
    return f"the {word} runs on. " * (tokens * 4 // (len(word) + 14))


class Window:
    """Set as `server.respond`. `answer` and `summarise` give the replies. `density` scales the counts."""

    def __init__(self, server, size, density=1.0):
        self.size, self.density = size, density
        self.answer = lambda request: "Done."
        self.summarise = lambda request: SUMMARY
        self.refusal = "request ({tokens} tokens) exceeds the available context size ({size} tokens)"
        self.overflows = self.summaries = self.largest = 0
        server.respond = self
        server.is_aside = is_summary  # One may be asked for between turns, just as the next reply is scripted.

    def count(self, request):
        text = json.dumps([request["messages"], request.get("tools")], ensure_ascii=False, separators=(",", ":"))
        wide = (len(text.encode()) - len(text)) // 2
        return int((len(text) / 4 + wide) * self.density)

    def __call__(self, request):
        tokens = self.count(request)
        self.largest = max(self.largest, tokens)
        if tokens > self.size:
            self.overflows += 1
            return Fail(400, self.refusal.format(tokens=tokens, size=self.size))
        self.summaries += is_summary(request)
        reply = (self.summarise if is_summary(request) else self.answer)(request)
        if isinstance(reply, Fail):
            return reply
        reply = Say(reply, piece=4000) if isinstance(reply, str) else reply
        return replace(reply, usage={"prompt_tokens": tokens, "completion_tokens": len(reply.text) // 4 + 1})


async def at_rest(chat):
    """Wait for the summary and the archivist that a turn may leave running."""
    while tasks := [task for task in chat.runtime._tasks if not task.done()]:
        await asyncio.wait(tasks)


def said(chat):
    return " ".join(announcement.text for announcement in chat.runtime.announcer.history)

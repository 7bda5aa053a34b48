"""The TOML files beside this one."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


def source(name: str) -> str:
    return Path(__file__).with_name(f"{name}.toml").read_text("utf-8")


@cache
def load(name: str) -> dict[str, Any]:
    return tomllib.loads(source(name))


@cache
def listed(table: str, key: str, file: str = "patterns") -> frozenset[str]:
    return frozenset(load(file)[table][key].split())

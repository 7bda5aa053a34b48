"""Reference links, as in `[text][label]` with a line `[label]: address`, which usually comes last.

When a text is finished, each block gets the definitions that it uses, so that it can still be laid out alone.
"""

from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from sluice.providers import lazy
from sluice.tui.transcript.blocks import Block, Plain, Prose
from sluice.tui.transcript.inline import DEFINITIONS_FOLLOW, labels_used, read_references
from sluice.tui.transcript.tables import TableRow

_DEFINITION = lazy.regex(r"\[[^^\]][^\]]*\]:")  # With `^` first, it is a footnote.


def resolved(blocks: list[Block]) -> list[Block]:
    """The blocks with their links resolved. An unused definition stays, as its address is shown nowhere else."""
    if not any(map(_starts_with_definition, blocks)):
        return blocks
    parts = [part for block in blocks for part in _split(block)]
    links = _Links({label: block for label, block in reversed(parts) if label})  # The first of a label counts.
    linked = [block if label else links.attach(block) for label, block in parts]
    kept: list[Block] = []
    for block in linked:
        is_spare_gap = _is_gap(block) and (not kept or _is_gap(kept[-1]))
        if not (is_spare_gap or id(block) in links.used):
            kept.append(block)
    return kept[:-1] if kept and _is_gap(kept[-1]) else kept


def _is_gap(block: Block) -> bool:
    return isinstance(block, Plain) and not block.text


def _starts_with_definition(block: Block) -> bool:
    return isinstance(block, Prose) and bool(_DEFINITION.match(block.text))


def _split(block: Block) -> Iterator[tuple[str, Block]]:
    """Each definition as a block of its own, with its label. Other blocks have no label."""
    if not (isinstance(block, Prose) and _starts_with_definition(block)):
        yield "", block
        return
    lines = block.text.split("\n")
    labels = {tuple(reference["map"]): label for label, reference in read_references(block.text).items()}
    edges = sorted({0, len(lines), *(line for span in labels for line in span)})
    for start, end in pairwise(edges):
        part = replace(block, text="\n".join(lines[start:end]), first=block.rest if start else block.first)
        yield labels.get((start, end), "") if _starts_with_definition(part) else "", part


class _Links:
    """Gives blocks the link definitions that they use."""

    def __init__(self, definitions: dict[str, Block]) -> None:
        self.used: set[int] = set()  # The identities of definitions, since two may read alike.
        self._definitions = definitions
        self._references = {label: {"href": "", "title": ""} for label in definitions}

    def attach(self, block: Block) -> Block:
        if isinstance(block, Prose):
            return replace(block, text=self._with_definitions(block.text))
        if isinstance(block, TableRow):
            cells = tuple(map(self._with_definitions, block.cells))
            block.table.measure(cells)
            return replace(block, cells=cells)
        return block

    def _with_definitions(self, text: str) -> str:
        needed = [self._definitions[label] for label in labels_used(text, self._references)]
        self.used.update(map(id, needed))
        return DEFINITIONS_FOLLOW.join([text, *(definition.text for definition in needed)])

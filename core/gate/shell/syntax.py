"""From a command line to its simple commands and redirections, each with the folder that it would run in."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sluice.core.gate.shell.here_documents import NO_INPUT, without_here_documents
from sluice.core.gate.shell.words import SUBSTITUTION, Output, Unclear, Word, expand
from sluice.providers import lazy

COMMAND_CHARS = 64 * 1024
MAX_STEPS = 2000
MAX_FOLDERS = 8  # That the shell may be in at one point.
_BASH = Language(tree_sitter_bash.language())
_CONTROL = lazy.regex("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_SIMPLE = ("command", "declaration_command", "unset_command", "test_command", "variable_assignments")
_JOINED = ("list", "pipeline", "negated_command", "redirected_statement", "do_group", "elif_clause", "else_clause")
_SEPARATORS = frozenset((";", "if", "then", "elif", "else", "fi", "do", "done", "(", ")", "{", "}", "$(", "<(", "`"))
_OPERATORS = frozenset(("&&", "||", "|", "|&", "&", "!"))
_REDIRECTS = ("file_redirect", "herestring_redirect", "heredoc_redirect")
# Their output holds no wildcard unless their arguments do.
_TAME = frozenset(("wc", "pwd", "whoami", "uname", "hostname", "nproc", "id", "date", "which", "ls", "git"))

Folders = frozenset[str]


class Command(NamedTuple):
    spelled: tuple[Word, ...]  # As rules see it.
    words: tuple[Word, ...]  # As the program gets it.
    cwd: str
    assigns: bool  # It starts with NAME=value.
    piped: bool  # Its input is a pipe.
    given: str = ""  # The text of its here-document.


class Redirect(NamedTuple):
    writes: bool
    targets: tuple[Word, ...]
    cwd: str


class _Ends(NamedTuple):
    """The folders that the shell may be in after a command."""

    passed: Folders
    failed: Folders

    @property
    def either(self) -> Folders:
        return self.passed | self.failed


class _Unit(NamedTuple):
    """One member of a pipeline."""

    node: Node | None
    redirects: list[Node]


def steps(command: str, cwd: str) -> list[Command | Redirect]:
    """Raises `Unclear`."""
    if len(command) > COMMAND_CHARS:
        raise Unclear(f"more than {COMMAND_CHARS:,} characters")
    if _CONTROL.search(command):
        raise Unclear("control characters")
    source, documents = without_here_documents(command.encode())
    root = Parser(_BASH).parse(source).root_node
    if root.has_error:
        raise Unclear("a syntax error")
    if source[: root.start_byte].strip() or source[root.end_byte :].strip():
        raise Unclear("stray characters")
    walk = _Walk(source, documents)
    try:
        walk.block(root.children, frozenset([cwd]))
    except RecursionError:
        raise Unclear("too many levels") from None
    if walk.documents_seen != documents.keys():
        raise Unclear("a here-document that is not analysed")
    return walk.steps


def _split(tokens: Sequence[_Unit | str], *operators: str) -> Iterator[tuple[list[_Unit | str], str]]:
    """Each run of tokens, with the operator that ends it."""
    run: list[_Unit | str] = []
    for token in tokens:
        if isinstance(token, str) and token in operators:
            yield run, token
            run = []
        else:
            run.append(token)
    yield run, ""


def _leaves(node: Node) -> Iterator[Node]:
    for child in node.children:
        if child.type in ("unary_expression", "binary_expression"):
            yield from _leaves(child)
        else:
            yield child


def _substitutions(node: Node) -> Iterator[Node]:
    if node.type in ("command_substitution", "process_substitution"):
        yield node
    else:
        for child in node.children:
            yield from _substitutions(child)


class _Walk:
    def __init__(self, source: bytes, documents: dict[int, str]) -> None:
        self.steps: list[Command | Redirect] = []
        self.documents_seen: set[int] = set()
        self._documents = documents
        self._source = source
        self._moves = 0  # How often this shell has changed its folder.
        self._variables = {"HOME": os.path.expanduser("~")}

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode()

    def _gap(self, left: Node, right: Node) -> bytes:
        """The parser skips some characters that mean something to bash."""
        gap = self._source[left.end_byte : right.start_byte].replace(b"\\\n", b"")
        if gap.strip(b" \t\n"):
            raise Unclear("stray characters")
        return gap

    def _add(self, step: Command | Redirect) -> None:
        self.steps.append(step)
        if len(self.steps) > MAX_STEPS:
            raise Unclear(f"more than {MAX_STEPS:,} parts")

    def _flatten(self, nodes: Sequence[Node], tokens: list[_Unit | str]) -> None:
        """The parser groups a redirection with a whole list, where bash gives it to the last command."""
        for previous, node in zip([None, *nodes], nodes, strict=False):
            gap = self._gap(previous, node) if previous else b" "
            if b"\n" in gap and tokens and isinstance(tokens[-1], _Unit):
                tokens.append(";")
            last = tokens[-1] if tokens else ""
            if node.type in _JOINED:
                self._flatten(node.children, tokens)
            elif node.type == "comment":
                if not gap and isinstance(last, _Unit):
                    raise Unclear("a # that may not start a comment")
            elif node.type in _REDIRECTS:
                if isinstance(last, _Unit):
                    last.redirects.append(node)
                else:
                    tokens.append(_Unit(None, [node]))
            elif node.type in _SEPARATORS or node.type in _OPERATORS:
                if node.type in ("!", "{") and self._source[node.end_byte : node.end_byte + 1].strip():
                    raise Unclear(f"a {node.type} with no space after it")
                tokens.append(node.type if node.type in _OPERATORS else ";")
            elif isinstance(last, _Unit):
                raise Unclear("commands with nothing between them")
            else:
                tokens.append(_Unit(node, []))

    def block(self, nodes: Sequence[Node], folders: Folders) -> Folders:
        """Returns the folders that the shell may be in afterwards."""
        tokens: list[_Unit | str] = []
        self._flatten(nodes, tokens)
        for statement, end in _split(tokens, ";", "&"):
            ends = self._and_or(statement, folders)
            if end != "&":  # In the background it has a shell of its own.
                folders = ends.either
        return folders

    def _and_or(self, tokens: list[_Unit | str], folders: Folders) -> _Ends:
        """Pipelines joined by `&&` and `||`. One that can never run is judged all the same."""
        ends, operator = _Ends(folders, Folders()), "&&"
        for pipeline, following in _split(tokens, "&&", "||"):
            if operator == "&&":
                last = self._pipeline(pipeline, ends.passed or ends.either)
                ends = _Ends(last.passed, ends.failed | last.failed)
            else:
                last = self._pipeline(pipeline, ends.failed or ends.either)
                ends = _Ends(ends.passed | last.passed, last.failed)
            operator = following
            if len(ends.either) > MAX_FOLDERS:
                raise Unclear("too many changes of folder")
        return ends

    def _pipeline(self, tokens: list[_Unit | str], folders: Folders) -> _Ends:
        units = [token for token in tokens if isinstance(token, _Unit)]
        ends = [self._unit(unit, folders, piped=index > 0) for index, unit in enumerate(units)]
        if len(ends) != 1:  # Each part of a pipeline has a shell of its own.
            return _Ends(folders, folders)
        (only,) = ends
        return _Ends(only.either, only.either) if "!" in tokens else only

    def _unit(self, unit: _Unit, folders: Folders, piped: bool) -> _Ends:
        node, redirects = unit
        if not node:
            return self._simple(redirects, folders, piped)
        if node.type in _SIMPLE:
            return self._simple([*_leaves(node), *redirects], folders, piped)
        if node.type == "variable_assignment":
            return self._simple([node, *redirects], folders, piped)
        for cwd in folders:
            if self._redirect_all(redirects, cwd):
                raise Unclear("words after a redirection")
        after = folders
        if node.type == "subshell":
            self._subshell(node.children, folders)
        elif node.type == "compound_statement" and node.children[0].type == "{":
            after = self.block(node.children, folders)
        elif node.type == "if_statement":
            self._in_place(node.children, folders)
        elif node.type == "for_statement" and node.children[0].type == "for":
            self._loop(node, folders)
        else:
            raise Unclear(f"a {node.type.replace('_', ' ')}")
        return _Ends(after, after)

    def _simple(self, items: Sequence[Node], folders: Folders, piped: bool) -> _Ends:
        passed, failed = Folders(), Folders()
        for cwd in sorted(folders):
            ends = self._command(items, cwd, piped)
            passed, failed = passed | ends.passed, failed | ends.failed
        return _Ends(passed, failed)

    def _in_place(self, nodes: Sequence[Node], folders: Folders) -> None:
        """For what may run once, many times or never, so that a change of folder could not be followed."""
        moves = self._moves
        self.block(nodes, folders)
        if self._moves != moves:
            raise Unclear("a change of folder in a loop or condition")

    def _subshell(self, nodes: Sequence[Node], folders: Folders) -> None:
        moves = self._moves
        self.block(nodes, folders)
        self._moves = moves

    def _loop(self, node: Node, folders: Folders) -> None:
        name, listed = self._text(node.children[1]), node.children_by_field_name("value")
        # Upper-case variables, such as PATH, mean something to bash and to programs.
        if not listed or not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise Unclear("a loop that sets a special variable")
        header = node.children[: 3 + len(listed)]  # `for NAME in`, and the values.
        if not all(self._gap(*pair) for pair in itertools.pairwise(header)):
            raise Unclear("words with nothing between them")
        self._gap(*node.children[-2:])  # Only to check what stands before `do`.
        for cwd in folders:
            for value in [word for each in listed for word in self._word(each, cwd)[1]]:
                if not value.known or value.text.startswith("-") or _CONTROL.search(value.text):
                    raise Unclear("a loop over values that are unknown")
                self._variables[name] = value.text
                if value.globbed:  # Even a loop that only prints the name has listed its folder.
                    self._add(Command((Word("for"),), (Word("ls"), value), cwd, assigns=False, piped=False))
                self._in_place(node.children[-1:], frozenset([cwd]))
        self._variables.pop(name, None)

    def _command(self, items: Sequence[Node], cwd: str, piped: bool) -> _Ends:
        nodes = self._redirect_all(items, cwd)
        expanded = [self._word(node, cwd) for node in nodes]
        words = tuple(word for _, each in expanded for word in each)
        if nodes:
            assigns = nodes[0].type == "variable_assignment"
            piped = piped and b"<" not in self._source  # Any `<` on the line may replace the pipe.
            documents = [
                item.start_byte for item in items if item.type in _REDIRECTS and item.start_byte in self._documents
            ]
            self.documents_seen.update(documents)
            given = "".join(self._documents[place] for place in documents)
            self._add(Command(tuple(spelled for spelled, _ in expanded), words, cwd, assigns, piped, given))
        here = frozenset([cwd])
        if not words or words[0].text not in ("cd", "pushd", "popd"):
            return _Ends(here, here)
        return self._change_folder(words, cwd, is_plain=len(items) == 2)

    def _change_folder(self, words: Sequence[Word], cwd: str, *, is_plain: bool) -> _Ends:
        """`is_plain` means `cd FOLDER`, with no redirection that could make it fail."""
        target = words[-1] if len(words) > 1 else Word(self._variables["HOME"])
        if words[0].text != "cd" or len(words) > 2 or not target.known or target.text.startswith("-"):
            raise Unclear("a change to a folder that is not known")
        self._moves += 1
        # Bash takes `..` off the name as written, and only if that fails asks the file system.
        path = os.path.join(cwd, target.text)
        there = os.path.normpath(path)
        if is_plain and os.path.isdir(path) and os.path.isdir(there) and os.access(there, os.X_OK):
            return _Ends(frozenset([there]), Folders())
        return _Ends(frozenset([there, os.path.realpath(path)]), frozenset([cwd]))

    def _redirect_all(self, items: Sequence[Node], cwd: str) -> list[Node]:
        """Returns the command's own words, which may stand before, between and after its redirections."""
        for left, right in itertools.pairwise(items):
            gap = self._gap(left, right)
            is_redirect = right.type in _REDIRECTS and self._text(right)[0] in "<>&"
            # `ls>x` needs no space, but bash would take `2` or `{name}` as a part of the redirection.
            may_touch = is_redirect and not re.fullmatch(r"\d+|\{.*\}", self._text(left))
            if b"\n" in gap or not (gap or may_touch):
                raise Unclear("words with nothing between them")
        return [word for item in items for word in (self._redirect(item, cwd) if item.type in _REDIRECTS else [item])]

    def _redirect(self, node: Node, cwd: str) -> list[Node]:
        if node.type == "heredoc_redirect":
            raise Unclear("a here-document that is not analysed")
        children = list(node.children)
        if children[0].type == "file_descriptor" and not self._text(children.pop(0)).isdecimal():
            raise Unclear("a redirection that is not analysed")
        operator, *rest = children
        if operator.type in (">&-", "<&-") and not rest:
            return []
        if operator.type not in ("<", "<<<", "<&", ">", ">>", ">|", ">&", "&>", "&>>") or not rest:
            raise Unclear("a redirection that is not analysed")
        if b"\n" in self._gap(operator, rest[0]):
            raise Unclear("a redirection with no target")
        target, *words = self._redirect_all(rest, cwd)
        targets = tuple(self._word(target, cwd)[1])
        if operator.type == "<<<":
            self._add(Redirect(writes=False, targets=tuple(word for word in targets if not word.known), cwd=cwd))
        elif not (operator.type in (">&", "<&") and re.fullmatch("[012]", self._text(target))):
            self._add(Redirect(">" in operator.type, targets, cwd))
        return words

    def _word(self, node: Node, cwd: str) -> tuple[Word, list[Word]]:
        """As `expand` gives it. The commands that are substituted in it become steps of their own."""
        source, position = self._text(node), node.start_byte
        pieces, outputs = [], []
        for inner in _substitutions(node):
            text = self._text(inner).lstrip()  # Inside quotes, the parser gives it the spaces before it.
            if text.startswith((">(", "$((")) or (text[0] == "`" and re.search(r"[`\\#]", text[1:-1])):
                raise Unclear("a substitution that is not analysed")
            first = len(self.steps)
            self._subshell(inner.children, frozenset([cwd]))
            if text.startswith("<("):
                if text != source:
                    raise Unclear("a substitution that is not analysed")
                return Word(source, known=False), [Word("/dev/stdin")]
            outputs.append(self._output(inner, cwd, self.steps[first:]))
            pieces += [self._source[position : inner.end_byte - len(text.encode())].decode(), SUBSTITUTION]
            position = inner.end_byte
        pieces.append(self._source[position : node.end_byte].decode())
        return expand(source, "".join(pieces), outputs, self._variables | {"PWD": cwd}, cwd)

    def _output(self, substitution: Node, cwd: str, inner: Sequence[Command | Redirect]) -> Output:
        text = self._text(substitution).lstrip()
        if re.fullmatch(rf"\$\(\s*cat\s*{NO_INPUT.decode()}\s*\)", text) and isinstance(inner[-1], Command):
            return Output(inner[-1].given.rstrip("\n"), is_written_out=True)
        return Output(cwd if text in ("$(pwd)", "`pwd`") else None, _is_tame(inner))


def _is_tame(inner: Sequence[Command | Redirect]) -> bool:
    """Unquoted output is globbed, so `echo $(echo '/*')` would list a folder."""
    commands = [step.words for step in inner if isinstance(step, Command) and step.words]
    if not commands or commands[-1][0].text not in _TAME:
        return False
    counted = commands[-1][0].text == "wc" and not any(words[0].text in ("echo", "printf") for words in commands)
    return counted or (len(commands) == 1 and not any(re.search(r"[*?\[]|%x", word.text) for word in commands[0]))

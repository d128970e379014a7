"""Which words a language has, which of them a source uses, and how that squares with a table."""

import ast
import json
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.language.language import Language


@dataclass(frozen=True)
class Vocabulary:
    """What `inquire.py` has found."""

    names: Mapping[str, Mapping[str, Sequence[str]]]
    paths: Mapping[str, str]
    options: Sequence[str]

    @classmethod
    def of(cls, language: Language, python: str) -> "Vocabulary":
        script = Path(__file__).with_name("inquire.py").read_text(encoding="utf-8")
        question = json.dumps([language.modules, language.option_classes])
        answer = subprocess.run([python, "-c", script, question], stdout=subprocess.PIPE, check=True).stdout
        return cls(**json.loads(answer.splitlines()[-1]))

    def words(self, used: Collection[str]) -> dict[str, list[str]]:
        """List the words of each kind. Only a function that is used has its keywords counted."""
        called = (name for name in self.names if name in used)
        return {
            "Names": list(self.names),
            "Keywords": [f"{name}({key})" for name in called for key in self.names[name]["keywords"]],
            "Options": [f"{option}=" for option in dict.fromkeys(self.options)],
        }


def words_in(source: str, vocabulary: Vocabulary, methods: Mapping[str, str]) -> set[str]:
    """Find the names that a source mentions, and the keywords that it passes by name or by position."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = dict(pair for node in nodes for pair in _imports(node))

    def path_of(node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return (owner := path_of(node.value)) and f"{owner}.{node.attr}"
        return imported.get(node.id, "") if isinstance(node, ast.Name) else ""

    def names_of(node: ast.AST) -> Iterator[str]:
        path = path_of(node)
        if not path and isinstance(node, ast.Attribute) and node.attr in methods:
            yield methods[node.attr]
        yield from (vocabulary.paths[each] for each in _prefixes(path) if each in vocabulary.paths)

    found = {name for node in nodes for name in names_of(node)}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        for name in names_of(call.func):
            # A method's receiver is its function's first argument.
            count = len(call.args) + (not path_of(call.func))
            passed = [*vocabulary.names[name]["positional"][:count], *(each.arg for each in call.keywords)]
            found |= {f"{name}({keyword})" for keyword in passed}
    return found


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each name that a statement imports, with its dotted path."""
    if isinstance(node, ast.ImportFrom):
        yield from ((each.asname or each.name, f"{node.module}.{each.name}") for each in node.names)
    elif isinstance(node, ast.Import):
        for each in node.names:
            package = each.name.partition(".")[0]
            yield (each.asname, each.name) if each.asname else (package, package)


def _prefixes(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition(".")[0]


def matching(table: Mapping[str, str], words: Collection[str]) -> dict[str, list[str]]:
    """Give the words that each entry of a table stands for."""
    entries = (entry for key in table for entry in key.split())
    return {entry: [word for word in words if fnmatchcase(word, entry)] for entry in entries}


@dataclass(frozen=True)
class Account:
    """The words of one kind, each in one of four lists."""

    used: Sequence[str]
    inert: Sequence[str]
    unwritten: Sequence[str]
    unexplained: Sequence[str]

    @classmethod
    def of(cls, words: Sequence[str], used: Collection[str], language: Language) -> "Account":
        left, lists = [word for word in words if word not in used], []
        for table in (language.inert, {**language.unwritten, **language.seldom}):
            listed = {word for found in matching(table, left).values() for word in found}
            lists.append([word for word in left if word in listed])
            left = [word for word in left if word not in listed]
        return cls([word for word in words if word in used], lists[0], lists[1], left)

    @property
    def share(self) -> float:
        """The share that is used, of the words that can affect a result."""
        return len(self.used) / max(1, len(self.used) + len(self.unwritten) + len(self.unexplained))


def stale_entries(language: Language, words: Collection[str], used: Collection[str]) -> list[str]:
    """Give the entries that stand for no word, or for one that is used and not listed as `seldom`."""
    entries = matching({**language.inert, **language.unwritten}, words)
    stale = [entry for entry, found in entries.items() if not found or any(word in used for word in found)]
    return stale + [entry for entry, found in matching(language.seldom, words).items() if not found]

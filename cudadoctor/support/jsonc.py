"""JSON with comments and trailing commas, edited in place so that everything else in the text stays as it was."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Union

Key = Union[str, int]
TOKEN = re.compile(r'(?P<blank>[\s\ufeff]+|//[^\r\n]*|/\*.*?\*/)|"(?:[^"\\\n]|\\.)*"|[\w.+-]+|/\*.*|.', re.S)
REST_OF_LINE = re.compile(r"(?:[ \t]|/\*.*?\*/)*(?://[^\r\n]*)?(?=\r?\n)")
DEEPEST = 100


class Malformed(ValueError):
    """The text is not JSON, even with comments allowed."""


class Node(NamedTuple):
    value: Any
    start: int
    end: int
    children: dict[Key, Node]
    lead: int = 0  # where its key starts, or in an array the same as start
    comma: int = 0  # where the comma that follows it is


class Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: Iterator[re.Match[str]] = (token for token in TOKEN.finditer(text) if not token["blank"])
        self.word, self.at = "", 0
        self.advance()

    def advance(self) -> None:
        token = next(self.tokens, None)
        self.word, self.at = (token[0], token.start()) if token else ("", len(self.text))

    def expected(self, what: str) -> Malformed:
        line = self.text.count("\n", 0, self.at) + 1
        return Malformed(f"line {line} has {repr(self.word[:20]) if self.word else 'no more'} where {what} belongs")

    def node(self, depth: int = 0) -> Node:
        start, word = self.at, self.word
        if word in ("{", "[") and depth < DEEPEST:
            children = self.members("}" if word == "{" else "]", depth)
            values = {key: child.value for key, child in children.items()}
            found = Node(values if word == "{" else list(values.values()), start, self.at + 1, children)
        else:
            try:
                found = Node(json.loads(word, strict=False), start, start + len(word), {})
            except ValueError:
                raise self.expected("a value") from None
        self.advance()
        return found

    def members(self, closing: str, depth: int) -> dict[Key, Node]:
        children: dict[Key, Node] = {}
        self.advance()
        while self.word != closing:
            lead, key = self.at, len(children) if closing == "]" else self.key()
            child = self.node(depth + 1)
            children.pop(key, None)  # the last of two equal keys counts
            children[key] = child._replace(lead=lead, comma=self.at if self.word == "," else 0)
            if self.word == ",":
                self.advance()
            elif self.word != closing:
                raise self.expected(f"a comma or {closing}")
        return children

    def key(self) -> Key:
        if not self.word.startswith('"'):
            raise self.expected("a quoted name")
        name: str = self.node().value
        if self.word != ":":
            raise self.expected("a colon")
        self.advance()
        return name


class Document:
    """A settings file, whose top level is an object. An empty one, or one of comments alone, is taken as `{}`."""

    def __init__(self, text: str) -> None:
        self.newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'^([ \t]+)"', text, re.M)
        self.unit = indented[1] if indented else "    "
        if not Parser(text).word:
            text += self.newline * bool(text.strip("\ufeff") and not text.endswith("\n")) + "{}" + self.newline
        self.load(text)

    def load(self, text: str) -> None:
        parser = Parser(text)
        if parser.word != "{":
            raise parser.expected("{")
        self.text, self.root = text, parser.node()
        if parser.word:
            raise parser.expected("the end")

    def nearest(self, path: Sequence[Key]) -> tuple[Node, Sequence[Key]]:
        """The deepest node on the path, and the rest of the path."""
        node = self.root
        while path and path[0] in node.children:
            node, path = node.children[path[0]], path[1:]
        return node, path

    def get(self, *path: Key) -> Any:
        node, rest = self.nearest(path)
        return None if rest else node.value

    def items(self, *path: Key) -> list[Any]:
        """The list there, which may be absent."""
        found = self.get(*path)
        if found is not None and not isinstance(found, list):
            raise Malformed(f'"{path[-1]}" is not a list')
        return found or []

    def put(self, path: Sequence[Key], value: Any) -> None:
        """Set a value, making whatever leads to it. An index just past the end of a list adds to it."""
        node, rest = self.nearest(path)
        for key in reversed(rest[1:] if node.value is not None else rest):
            value = [value] if isinstance(key, int) else {key: value}
        if not rest or node.value is None:
            if node.value != value:
                self.splice(node.start, node.end, self.written(value, self.margin(node.start)))
        elif isinstance(node.value, list if isinstance(rest[0], int) else dict):
            self.add(node, rest[0], value)
        else:
            raise Malformed(f'"{path[-len(rest) - 1]}" is not {"a list" if isinstance(rest[0], int) else "an object"}')

    def default(self, path: Sequence[Key], value: Any) -> None:
        if self.get(*path) is None:
            self.put(path, value)

    def remove(self, *path: Key) -> None:
        """Take a member out, and leave the comments around it."""
        node = self.nearest(path)[0]
        siblings = list(self.nearest(path[:-1])[0].children.values())
        comma = node.comma or (siblings[-2].comma if len(siblings) > 1 else 0)
        before, after = self.text[: node.lead], self.text[node.end :]
        if node.comma:
            after = self.text[node.end : comma] + self.text[comma + 1 :]
        elif comma:
            before = before[:comma] + before[comma + 1 :]
        if before.rstrip(" \t").endswith("\n") and (blank := re.match(r"[ \t]*\r?\n", after)):
            before, after = before.rstrip(" \t"), after[blank.end() :]
        self.load(before + after)

    def add(self, parent: Node, key: Key, value: Any) -> None:
        label = "" if isinstance(key, int) else f"{json.dumps(key, ensure_ascii=False)}: "
        outer, last = self.margin(parent.start), next(reversed(parent.children.values()), None)
        one_line = "\n" not in self.text[parent.start : parent.end]
        after = parent.start + 1 if not last else last.comma + 1 if last.comma else last.end
        if last and one_line:
            addition = f" {label}{json.dumps(value, ensure_ascii=False)}"
        else:
            own_line = last and "\n" in self.text[parent.start : last.lead]
            margin = self.margin(last.lead) if last and own_line else outer + self.unit
            addition = f"{self.newline}{margin}{label}{self.written(value, margin)}" + (self.newline + outer) * one_line
        remark = REST_OF_LINE.match(self.text, after)  # a comment stays on the line that it is about
        between = remark[0] if remark else ""
        if last:
            between, addition = (between, addition + ",") if last.comma else ("," + between, addition)
        self.splice(after, remark.end() if remark else after, between + addition)

    def margin(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def written(self, value: Any, margin: str) -> str:
        return json.dumps(value, indent=self.unit, ensure_ascii=False).replace("\n", self.newline + margin)

    def splice(self, start: int, end: int, new: str) -> None:
        self.load(self.text[:start] + new + self.text[end:])

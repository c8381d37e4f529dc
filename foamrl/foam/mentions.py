"""The paths and variables that an OpenFOAM file or a script mentions, found without running it.

Too much is found rather than too little: a string that is no file's name is dropped by whoever looks it up.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from os import fsdecode

# Each pattern for fields starts with a fixed byte, which makes it quick, and needs no state, which the
# stray quotes in binary data would upset.
STRING = re.compile(rb'"(?=([^"\x00-\x1f]{1,4096})"(?:[\s;),}/]|\Z))')
BARE_INCLUDE = re.compile(rb'#(s?include(?:IfPresent|Etc|Func)?)[ \t]+([^\s"();\x00]+)')
VARIABLE = re.compile(rb"\$\{?(?:\[(?:\(\w+\))?)?([A-Za-z_]\w*)")
KEYWORD = re.compile(rb"(?:(#?\w+)\s*|[\s(,=])\Z")
DEFINITION = re.compile(rb'(?<![^\s;{}])(\w+)\s+([^\s;{}"]+|\$\{[^\s;"]+\})\s*;')
COMMENT = re.compile(rb'"(?:[^"\\\n]|\\.)*"|(#\{.*?#\})|(//[^\n]*|/\*.*?\*/)', re.DOTALL)
# An innermost `${name}`, `${name:-default}` or `${name:+other}`, or `$name`.
EXPANSION = re.compile(r"\$\{([^${}]*?)(?::([-+?=])([^${}]*))?\}|\$(\w+)")
MOST_EXPANSIONS = 200

OWN_FOLDER = re.compile(
    r"""\$\{0%/\*\}|\$\((?:dirname [^()]*|pwd)\)|`(?:dirname [^`]*|pwd)`|\$\{PWD\}|\$PWD\b"""
)
WORD = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|\\.|\$\{[^}\n]*\}|[^\s;|&<>()=,"'`])+""")
CHANGES_ONLY = re.compile(r"\s*(rm|rmdir|mkdir|chmod|chown|touch|truncate|tee)\s")
READS_FOLDERS = re.compile(r"\b(cp|ln|rsync|tar|mapFields\w*|mergeMeshes|clone\w*Case)\s")


@dataclass(frozen=True)
class Mention:
    keyword: str
    """What stands before it, such as `#include` or `file`. In a script: `cd`, `cp` or nothing."""
    text: str
    span: tuple[int, int] | None = None
    """Its bytes in the file, quotes included, where another path may be put in their place."""


@dataclass
class Mentions:
    paths: list[Mention] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)
    definitions: dict[str, list[str]] = field(default_factory=dict)


def in_dictionary(content: bytes, plain: bool) -> Mentions:
    """Only in `plain` text, which is small and not binary, are comments and code told apart."""
    found, code = Mentions(), []

    def blanked(part: re.Match[bytes]) -> bytes:
        if part[1]:
            code.append(range(*part.span()))
        return b" " * len(part[0]) if part[2] else part[0]

    if plain:
        content = COMMENT.sub(blanked, content)
        for name, value in DEFINITION.findall(content):
            found.definitions.setdefault(name.decode(), []).append(fsdecode(value))
    end = 0
    for string in STRING.finditer(content):
        start = string.start()
        if start >= end and (before := KEYWORD.search(content[max(start - 200, 0) : start])):
            keyword, text, end = (before[1] or b"").decode(), fsdecode(string[1]), string.end(1) + 1
            # C++ does not know `<case>`.
            span = None if any(start in block for block in code) else (start, end)
            found.paths.append(Mention(keyword, text, span))
            found.definitions.setdefault(keyword, []).append(text)
    for bare in BARE_INCLUDE.finditer(content):
        found.paths.append(Mention(f"#{bare[1].decode()}", fsdecode(bare[2]), bare.span(2)))
    found.variables = {name.decode() for name in VARIABLE.findall(content) if plain or len(name) > 1}
    found.variables |= _asked_for(content) if code else set()
    return found


def _asked_for(code: bytes) -> set[str]:
    """The variables that C++ or Python looks up."""
    return {
        name.decode() for name in re.findall(rb"""(?:get[eE]nv|environ(?:\.get)?)[(\[]\s*["'](\w+)""", code)
    }


def in_script(content: bytes) -> Mentions:
    """Every word that may name a file to be read. It serves for shell, Python and gmsh alike."""
    content = re.sub(rb"(?m)(^|\s)#.*", b"", content).replace(b"\\\n", b" ")
    found = Mentions(variables={name.decode() for name in VARIABLE.findall(content)} | _asked_for(content))
    for command in re.split(r"[\n;]|&&|\|\|", OWN_FOLDER.sub(".", fsdecode(content))):
        command = re.sub(rf">\s*{WORD.pattern}", "", command)
        words = [re.sub(r"""["'\\]""", "", word) for word in WORD.findall(command)]
        if named := re.match(r"\s*(?:(?:export|local|readonly)\s+)?(\w+)\s*=|\s*for (\w+) in ", command):
            name = named[1] or named[2]
            found.definitions.setdefault(name, []).extend(words[words.index(name) + 1 :])
        if words[:1] in (["cp"], ["rsync"]) and "-t" not in words:
            words.pop()
        if not CHANGES_ONLY.match(command):
            keyword = "cd" if words[:1] in (["cd"], ["pushd"]) else "cp" * bool(READS_FOLDERS.search(command))
            found.paths += [Mention(keyword, word) for word in words]
    return found


def expansions(text: str, values_of: Callable[[str], Sequence[str]]) -> Iterator[str]:
    """What `text` can become, where a variable may have several values. None, if one is unknown."""
    pending = [text]
    for _ in range(MOST_EXPANSIONS):
        if not pending:
            return
        if not (found := EXPANSION.search(text := pending.pop())):
            yield text
            continue
        values = list(dict.fromkeys(values_of(found[4] or found[1])))
        if found[2] == "+":
            values = [found[3] if any(values) else ""]
        elif found[2] in ("-", "=") and not any(values):
            values = [found[3]]
        pending += [
            text[: found.start()] + value + text[found.end() :] for value in values if found[0] not in value
        ]

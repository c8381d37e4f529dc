"""Every file and environment variable that a user's case reads, and a copy that needs none from elsewhere."""

import glob
import gzip
import hashlib
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from foamrl.errors import InputError
from foamrl.foam.case_files import (
    DATA,
    DICTIONARY,
    SCRIPT,
    SMALL_FILE_BYTES,
    content_of,
    kind_of,
    located,
    mentions_in,
    walk,
)
from foamrl.foam.folders import is_case, meshing_script
from foamrl.foam.installation import FOAM_VARIABLES, VARIABLES_FILE, OpenFoam
from foamrl.foam.mentions import Mention, Mentions, expansions
from foamrl.storage import key_of

MAX_CASE_BYTES = 50 * 10**9
# What the cache drops from a copy, at any depth.
UNCACHED = re.compile(r"\..*|log\..*|postProcessing")
# These belong to the installation, the shell or the job, and differ between the nodes of one run.
AMBIENT = re.compile(
    r"(WM|SLURM|PBS|LSB|SGE|OMPI|PMIX?)_\w+|FOAM_(CASE|CASENAME|EXECUTABLE|API|MPI|TUTORIALS|\w*BIN)"
    r"|(LD_LIBRARY_|PYTHON)?PATH|(OLD)?PWD|TMPDIR|HOST(NAME)?|DISPLAY|TERM|SHELL|SHLVL|_"
)
SYSTEM_FOLDERS = ("/dev", "/proc", "/sys", "/bin", "/usr/bin")
OPTIONAL = ("#sinclude", "#includeIfPresent")
WRITTEN_FOLDERS = ("directory", "outputDir", "commsDir")


class Inputs:
    """Those of `case` from the time `start`. A path into `alias` means the same file of `case`."""

    def __init__(self, foam: OpenFoam, case: Path, start: str, alias: Path | None = None) -> None:
        self._foam, self._case, self._start, self._alias = foam, case.resolve(), start, alias
        self._script = None if alias else meshing_script(case)
        installation = {k: v for k, v in foam.environment.items() if k.startswith(FOAM_VARIABLES)}
        self._environment = {**os.environ, **installation, "FOAM_CASENAME": self._case.name}
        self._environment |= dict.fromkeys(("FOAM_CASE", "PWD"), str(self._case))
        self._own = {path.relative_to(case): located(path) for path in walk(case, start)}
        """Where each file of the copy comes from."""
        self._names = {source: name for name, source in self._own.items()}
        self._read: dict[Path, dict[str, Mentions]] = {}
        self._redirected: dict[Path, dict[tuple[int, int], Path]] = {}
        self._size = 0
        for name, source in list(self._own.items()):
            settings = len(name.parts) == 2 and re.fullmatch(r"system|constant|0.*", name.parts[0])
            self._add(source, kind_of(source, DICTIONARY if settings else DATA))
        if self._script:
            self._add(self._case / self._script, SCRIPT)
        # A file may define a variable in a path of a file that was read before it.
        known = None
        while known != (known := sum(map(len, self._read.values()))):
            self._redirected.clear()
            for file, readings in list(self._read.items()):
                if DICTIONARY in readings:
                    self._follow_dictionary(file, readings[DICTIONARY])
                if SCRIPT in readings:
                    self._follow_script(file, readings[SCRIPT])

    def variables(self) -> dict[str, str | None]:
        names = {
            name for kinds in self._read.values() for found in kinds.values() for name in found.variables
        }
        return {name: self._environment.get(name) for name in sorted(names) if not AMBIENT.fullmatch(name)}

    def digest(self) -> str:
        def mark(file: Path) -> str:
            if (facts := file.stat()).st_size > SMALL_FILE_BYTES:
                return f"{facts.st_size} {facts.st_mtime_ns}"
            return hashlib.sha256(file.read_bytes()).hexdigest()

        marks = {str(name): mark(source) for name, source in self._own.items()}
        others = self._read.keys() - self._own.values()
        marks |= {os.path.relpath(file, self._case): mark(file) for file in others}
        marks |= {f"${name}": ascii(value) for name, value in self.variables().items() if value is not None}
        if self._redirected:
            marks["<redirected>"] = str(sum(map(len, self._redirected.values())))
        return key_of(self._start, sorted(marks.items()))

    def copy_to(self, copy: Path) -> None:
        """Files from elsewhere go under `included`. `copy` may be the case, if that is a copy itself."""
        for name, source in ({name: source for source, name in self._names.items()} | self._own).items():
            if (target := copy / name) != source:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
                target.chmod(source.stat().st_mode & 0o777 | 0o600)
            if changes := self._redirected.get(source):
                content = bytearray(content_of(source))
                up = os.path.relpath(self._case, self._case_of(source))
                for (first, last), path in sorted(changes.items(), reverse=True):
                    content[first:last] = b'"%s"' % os.fsencode(Path("<case>", up, path))
                target.write_bytes(gzip.compress(content, 1) if target.suffix == ".gz" else content)
        kept = copy / VARIABLES_FILE
        earlier = json.loads(kept.read_bytes()) if self._alias else {}
        kept.write_text(json.dumps(self.variables() | earlier))

    def _add(self, file: Path, kind: str) -> None:
        if file not in self._read:
            self._size += file.stat().st_size
            if self._size > MAX_CASE_BYTES:
                raise InputError(f"The inputs of {self._case} are over 50 GB, the limit for a case.")
        if kind not in self._read.setdefault(file, {}):
            self._read[file][kind] = mentions_in(file, kind)

    def _expanded(self, mention: Mention, found: Mentions, kind: str) -> list[str]:
        def values_of(name: str) -> list[str]:
            outer = [self._environment[name]] if name in self._environment else []
            # OpenFOAM looks in the dictionary only for an include's variables, and there first.
            if kind == DICTIONARY and outer and not mention.keyword.startswith("#"):
                return outer
            name = re.split(r"[/.:]", name)[-1]
            inner = found.definitions.get(name) or [
                value
                for kinds in self._read.values()
                if kind in kinds
                for value in kinds[kind].definitions.get(name, ())
            ]
            return inner + outer if kind == SCRIPT else inner or outer

        return [text for text in expansions(mention.text, values_of) if text and "\0" not in text]

    def _etc(self, name: str) -> list[Path]:
        """The user's and the site's folders, which OpenFOAM searches before its own."""
        user = Path.home() / ".OpenFOAM"
        site = Path(self._environment.get("WM_PROJECT_SITE") or self._foam.root / "site")
        return [
            place / name
            for place in (user / self._foam.api, user, site / self._foam.api / "etc", site / "etc")
        ]

    def _case_of(self, file: Path) -> Path:
        """A script may mesh parts in cases within the case, and there `<case>` means the inner one."""
        inner = (folder for folder in file.parents if folder.is_relative_to(self._case))
        return next(filter(is_case, inner), self._case)

    def _places(self, file: Path, keyword: str, text: str) -> list[Path]:
        """Where OpenFOAM looks, in order."""
        case = self._case_of(file)
        text = re.sub(r"^<(?:case|(system|constant))>", lambda tag: f"{case}/{tag[1] or ''}", text)
        if tag := re.match(r"(<etc(:\w+)?>|~OpenFOAM)/", text):
            return [] if tag[2] == ":o" else self._etc(text[tag.end() :])
        if (text := os.path.expanduser(text)).startswith(("/", "./")):
            return [case / text]
        if keyword.endswith("Etc"):
            return self._etc(text)
        if keyword.startswith("#"):
            return [file.parent / text]
        return (
            [case / text, case / "constant/triSurface" / text]
            if re.search(r"[./]|[fF]ile", keyword + text)
            else []
        )

    def _follow_dictionary(self, file: Path, found: Mentions) -> None:
        for mention in found.paths:
            if mention.keyword == "#includeFunc":
                self._follow_function(mention.text)
                continue
            mention = replace(mention, text=re.sub(r"^\$(FOAM_CASE\b|\{FOAM_CASE\})", "<case>", mention.text))
            targets = {
                self._follow(file, mention, text) for text in self._expanded(mention, found, DICTIONARY)
            }
            if mention.span and len(targets) == 1 and (target := targets.pop()):
                self._redirected.setdefault(file, {})[mention.span] = target

    def _follow_function(self, name: str) -> None:
        folders = filter(os.path.isdir, self._etc("caseDicts/postProcessing"))
        if source := next((path for folder in folders for path in walk(folder) if path.name == name), None):
            self._add(self._own.setdefault(Path("system", name), source), DICTIONARY)

    def _follow(self, file: Path, mention: Mention, text: str) -> Path | None:
        """Take in what `text` names. Returns its path in the copy, unless `text` leads there as it is."""
        if text.endswith(".so") and "/" not in text:
            for variable in ("FOAM_USER_LIBBIN", "FOAM_SITE_LIBBIN"):
                if os.path.isfile(library := Path(self._environment.get(variable, "/dev/null"), text)):
                    self._add(library, DATA)
        places = [located(place) for place in self._places(file, mention.keyword, text)]
        if self._alias:
            places = [
                self._case / p.relative_to(self._alias) if p.is_relative_to(self._alias) else p
                for p in places
            ]
        # Whether it is written as a way down from a folder that the copy has too.
        downward = not (re.search(r"^[/~]|^<etc|\.\.", text) or mention.keyword.endswith("Etc"))
        for place in places:
            for ending in ("", ".gz"):
                if self._is_input(source := Path(f"{place}{ending}")):
                    included = mention.keyword.startswith("#")
                    self._add(source, DICTIONARY if included else kind_of(source, DATA))
                    # An EnSight case lists files beside it.
                    if source.suffix == ".case" and not source.is_relative_to(self._case):
                        return self._take_folder(source.parent) / source.name
                    name = self._name_of(source)
                    near = not included or self._names.get(file) in self._own
                    same = downward and near and name in self._own
                    # Scripts move files about, as from 0.orig to 0, so a way that holds is left as it is.
                    if included and near and name in self._own and re.match(r"\.\./", mention.text):
                        same = Path(os.path.normpath(self._names[file].parent / text)) == name
                    return None if same else name.with_name(name.name.removesuffix(ending))
        if not places or downward:
            return None
        if places[0].is_relative_to(self._case):
            # Neither a pattern such as "..*", nor a variable that other paths begin with.
            return (
                places[0].relative_to(self._case)
                if text.startswith(("/", "~")) and places[0] != self._case
                else None
            )
        if mention.keyword in WRITTEN_FOLDERS:
            return Path("postProcessing", key_of(text))
        if mention.keyword == "dataDir" and places[0].is_dir():
            return self._take_folder(places[0])
        return Path("included", "absent") if mention.keyword in OPTIONAL else None

    def _is_input(self, path: Path) -> bool:
        return (
            os.path.isfile(path)
            and os.access(path, os.R_OK)
            and not any(map(path.is_relative_to, SYSTEM_FOLDERS))
        )

    def _name_of(self, source: Path) -> Path:
        """A file of the case stays in its place for as long as a script may yet edit it."""
        if source not in self._names and self._script and source.is_relative_to(self._case):
            self._own[source.relative_to(self._case)] = source
            self._names[source] = source.relative_to(self._case)
        name = self._names.get(source)
        if not name or (not self._script and any(map(UNCACHED.fullmatch, name.parts))):
            self._names[source] = Path("included", f"{key_of(source)}-{source.name}")
        return self._names[source]

    def _take_folder(self, folder: Path) -> Path:
        name = Path("included", key_of(folder))
        for source in walk(folder):
            self._add(source, DATA)
            self._own[name / source.relative_to(folder)] = source
        return name

    def _follow_script(self, file: Path, found: Mentions) -> None:
        """What a script reads from elsewhere it reads in place, while the copy is made."""
        folders = {self._case, file.parent}
        for mention in found.paths:
            for text in map(os.path.expanduser, self._expanded(mention, found, SCRIPT)):
                paths = {folder / text for folder in folders}
                if "/" in text and re.search(r"\w.*[*?]", text) and not text.startswith("/*"):
                    paths |= {
                        folder / name for folder in folders for name in glob.glob(text, root_dir=folder)
                    }
                for path in map(located, filter(os.path.exists, paths)):
                    if mention.keyword == "cd":
                        folders.add(path)
                    elif mention.keyword == "cp" and path.is_dir() and not self._case.is_relative_to(path):
                        for inner in walk(path):
                            self._follow_scripted(located(inner), DATA)
                    else:
                        self._follow_scripted(path, SCRIPT)

    def _follow_scripted(self, path: Path, kind: str) -> None:
        if not self._is_input(path) or path.is_relative_to(self._foam.root / "bin"):
            return
        if path.is_relative_to(self._case) and path not in self._names:
            # Of what the copy leaves out, these are settings. The rest are results.
            if path.suffix != ".toml" and not any(
                part[0] == "." for part in path.relative_to(self._case).parts
            ):
                return
            self._name_of(path)
        self._add(
            path, kind_of(path, DATA if path.suffix in (".stl", ".obj", ".msh", ".csv", ".dat") else kind)
        )

"""Compile a whole site into objects and their root."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from urllib.parse import urldefrag

from hushkit.common.console import notebook
from hushkit.common.console.sizes import format_size
from hushkit.common.errors import UsageError
from hushkit.veil.compiler import report
from hushkit.veil.compiler.feedback import Blocked, read_feedback
from hushkit.veil.compiler.import_map import ImportMap
from hushkit.veil.compiler.intake import Intake, ThirdPartyError
from hushkit.veil.compiler.markup import compile_html
from hushkit.veil.compiler.media import is_worth_streaming, segmented
from hushkit.veil.compiler.pdf import PDF, pdf_viewer
from hushkit.veil.compiler.private import Mentions, may_be_left_over
from hushkit.veil.compiler.references import Import, References, is_local
from hushkit.veil.compiler.report import Finding
from hushkit.veil.compiler.scripts import compile_script
from hushkit.veil.compiler.sources import File, UnavailableError, type_by_name
from hushkit.veil.compiler.styles import compile_css
from hushkit.veil.formats.root import (
    CSS,
    HTML,
    MAX_DESCRIPTION,
    MAX_OBJECT_BYTES,
    MAX_RULES,
    SCRIPT,
    Entry,
    Options,
    Root,
    checked_exit_link,
    checked_name,
    find,
    object_hash,
    url_of,
)
from hushkit.veil.formats.routing import RULES_FILE, read_rules

_DATABASES = re.compile(r"[iI]ndexedDB|\bcaches\b")
# In a page, it may be an ordinary word.
_DATABASES_IN_PAGES = re.compile(
    r"[iI]ndexedDB|\bcaches\s*(?:\??\.\w|[)}=&])|(?:[.'\"`]|typeof )caches"
)
_NAMING_TYPES = (HTML, CSS, SCRIPT, "application/json")
_BUILD_FOLDERS = ("public", "dist", "build", "_site", "out")
COMPILERS = {HTML: compile_html, CSS: compile_css, SCRIPT: compile_script}


@dataclass(frozen=True)
class Site:
    """A compiled site, ready for `publish`. `findings` lists what could not be blinded."""

    name: str
    findings: list[Finding]
    _root: Root = field(repr=False)
    _objects: dict[str, bytes] = field(repr=False)

    def _repr_html_(self) -> str:
        size = format_size(sum(self._root.objects.values()))
        summary = f"{len(self._root.entries):,} files, {size}, {len(self.findings):,} findings"
        return notebook.block(
            notebook.paragraph(f"{self.name}: {summary}"), *report.as_html(self.findings)
        )


def compile_site(
    source: str | Path,
    *,
    name: str,
    include: Iterable[str] = (),
    feedback: str | Path | list[Blocked] | None = None,
    no_mutate: Iterable[str] = (),
    cache: bool = False,
    downloads: bool = False,
    description: str | None = None,
    exit_links: Iterable[str] = (),
    inbox: bool = False,
) -> Site:
    """Compile a folder, or a crawl of a URL. Only hosts in `include` are asked for more."""
    if description is not None and len(description) > MAX_DESCRIPTION:
        raise UsageError(f"the description is longer than {MAX_DESCRIPTION} characters")
    exits = [checked_exit_link(link) for link in _listed(exit_links)]
    intake = Intake(source, checked_name(name), _listed(include))
    intake.takes_forms = inbox
    compiler = _Compiler(intake)
    compiler.run(
        feedback
        if isinstance(feedback, list)
        else read_feedback(Path(feedback))
        if feedback
        else []
    )
    if not any(entry.type == HTML for entry in compiler.entries.values()):
        raise UsageError(f"{source} holds no HTML page")
    for pattern in _listed(no_mutate):
        for key, entry in compiler.entries.items():
            entry.mutate &= not fnmatchcase(key.lstrip("/"), pattern.lstrip("/"))
    options = Options(cache, downloads, description, intake.aliases, exits)
    options.databases = compiler.names_databases
    options.quirks = compiler.has_old_pages
    options.inbox = "" if inbox else None
    sizes = {digest: len(content) for digest, content in compiler.objects.items()}
    try:
        root = Root(
            1, intake.name, options, compiler.entries, intake.redirects, sizes, rules=intake.rules
        )
    except ValueError as error:
        raise UsageError(str(error)) from error
    return Site(intake.name, sorted(set(compiler.findings)), root, compiler.objects)


def _listed(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


class _Compiler:
    def __init__(self, intake: Intake) -> None:
        self.entries: dict[str, Entry] = {}
        self.objects: dict[str, bytes] = {}
        self.findings: list[Finding] = []
        self.names_databases = self.has_old_pages = False
        self._intake = intake
        self._imports: dict[str, list[Import]] = {}
        self._pages: list[tuple[str, list[str], ImportMap]] = []
        self._page_encoding: str | None = None

    def run(self, feedback: list[Blocked]) -> None:
        linked = self._take_folder()
        early = list(self._take_feedback(feedback))
        while self._intake.waiting or self._pages:
            if self._intake.waiting:
                self._compile(self._intake.waiting.popleft())
            else:
                self._deliver_modules(*self._pages.pop())
        for page, url in early:
            if found := find(self._intake.key(page), self.entries, self._intake.redirects):
                self.entries[found.key].needs.append(url)
        for key in linked:
            if key in self.entries:
                self._note(key, report.NOTE, "a link out of the folder, published as pages use it")
            else:
                self._note(key, report.SKIPPED, "a link out of the folder that no page uses")
        if find("/", self.entries, self._intake.redirects) is None:
            self._refuse_a_project_folder()
            self._note("/index.html", report.MISSING, "visitors must type the name of a page")

    def _note(self, key: str, kind: str, reason: str) -> None:
        self.findings.append(Finding(key.lstrip("/"), 1, kind, "", reason))

    def _take_folder(self) -> list[str]:
        """Take in every file, and return those behind links that leave the folder."""
        folder = self._intake.folder
        if folder is None:
            self._intake.take_unlinked()
            return []
        if RULES_FILE in folder.paths:
            self._take_rules(folder.read(RULES_FILE).decoded()[0])
        linked, doubtful = [], []
        # Pages first: they tell the type and the encoding of the files that they use.
        for key in sorted(folder.paths, key=lambda key: type_by_name(key) != HTML):
            if folder.leads_outside(key):
                linked.append(key)
            elif may_be_left_over(key):
                doubtful.append(key)
            else:
                self._take_file(key)
        files = self._intake.files.values() if doubtful else ()
        mentions = Mentions(file.content for file in files if file.type in _NAMING_TYPES)
        for key in doubtful:
            if key in mentions:
                self._take_file(key)
            else:
                self._note(key, report.SKIPPED, "it may be private, and no page or script names it")
        return linked

    def _take_file(self, key: str) -> None:
        try:
            self._intake.take_file(key)
        except UnavailableError as error:
            self._note(key, report.SKIPPED, str(error))

    def _refuse_a_project_folder(self) -> None:
        """Its site would have no home page, and its sources would be public."""
        for built in _BUILD_FOLDERS:
            if self._intake.folder and f"/{built}/index.html" in self.entries:
                raise UsageError(
                    f"the folder has no index.html, but its {built}/ has one",
                    hint=f"Pass that {built}/ folder, which is probably the site.",
                )

    def _take_rules(self, text: str) -> None:
        for line, rule in read_rules(text):
            if rule is None or len(self._intake.rules) == MAX_RULES:
                reason = f"only {MAX_RULES} rules of a path, a target and a status are followed"
                self.findings.append(Finding(RULES_FILE[1:], line, report.UNSUPPORTED, "", reason))
            else:
                self._intake.rules.append(rule)

    def _take_feedback(self, feedback: list[Blocked]) -> Iterator[tuple[str, str]]:
        for blocked in feedback:
            if blocked.reason == "link":
                with suppress(UnavailableError, ValueError):
                    self._intake.follow(blocked.url)
            elif blocked.url.startswith(("http://", "https://")):
                found = self._take(blocked.url, blocked.url, "feedback", 1)
                if found and blocked.reason == "synchronous":
                    yield blocked.page, blocked.url

    def _take(self, url: str, written: str, file: str, line: int) -> str | None:
        try:
            return self._intake.take(url)
        except (UnavailableError, ValueError) as error:
            kind = report.THIRD_PARTY if isinstance(error, ThirdPartyError) else report.MISSING
            self.findings.append(Finding(file.lstrip("/"), line, kind, written, str(error)))
            return None

    def _store(self, content: bytes) -> str:
        digest = object_hash(content)
        self.objects[digest] = content
        return digest

    def _compile(self, key: str) -> None:
        if key in self.entries:
            return
        file = self._intake.files[key]
        if file.type not in COMPILERS:
            self.entries[key] = Entry(self._store(file.content), file.type)
            if file.type == PDF:
                self._add_viewer(key)
            elif is_worth_streaming(file):
                self._add_playlist(key)
            return
        text, encoding = file.decoded(self._page_encoding)
        if file.type == HTML and not encoding.startswith("utf"):
            self._page_encoding = encoding
        names = _DATABASES_IN_PAGES if file.type == HTML else _DATABASES
        self.names_databases |= bool(names.search(text))
        references = References(self._intake, key, text)
        try:
            compiled = COMPILERS[file.type](text, references).encode()
        except RecursionError:
            raise UsageError(f"{key.lstrip('/')} is nested too deeply to compile") from None
        if len(compiled) > MAX_OBJECT_BYTES:
            raise UsageError(f"{key.lstrip('/')} is larger than 128 MiB once compiled")
        # A classic script that is fetched is nearly always run, so it stays compiled.
        as_data = file.type != SCRIPT or bool(references.refs)
        source = text.encode() if as_data and text.encode() != compiled else None
        self.entries[key] = Entry(
            self._store(compiled),
            file.type,
            self._store(source) if source is not None else None,
            references.refs,
            list(references.needs),
        )
        self.findings += references.findings
        self._imports[key] = references.imports
        if file.type == HTML:
            self.has_old_pages |= compiled[:15].lower() != b"<!doctype html>"
            self._pages.append((key, references.scripts, references.import_map))

    def _add_viewer(self, key: str) -> None:
        title, url = key.partition("?")[0].rpartition("/")[2], url_of(key, self._intake.name)
        try:
            files = pdf_viewer(self._intake.files[key].content, title, url)
            self.entries[key].viewer = self._add_derived(key, files) + "index.html"
        except UnavailableError as error:
            self._note(key, report.NOTE, f"it can only be downloaded: {error}")

    def _add_playlist(self, key: str) -> None:
        folder = url_of(self._derived_folder(key), self._intake.name)
        try:
            files = segmented(self._intake.files[key].content, folder)
            self.entries[key].playlist = self._add_derived(key, files) + "playlist"
        except UnavailableError as error:
            self._note(key, report.NOTE, f"it plays only once it is whole: {error}")

    def _derived_folder(self, key: str) -> str:
        return f"/.veil/{self.entries[key].hash[:16]}/"

    def _add_derived(self, key: str, files: dict[str, File]) -> str:
        folder = self._derived_folder(key)
        for name, file in files.items():
            if folder + name not in self._intake.files:
                self._intake.add(folder + name, file)
        return folder

    def _deliver_modules(self, page: str, scripts: list[str], import_map: ImportMap) -> None:
        """Follow the page's imports through its import map, and deliver them with the page."""
        starts = [page, *(self._intake.take(url) for url in scripts)]
        static: dict[str, dict[str, str]] = {}
        lazy: dict[str, str] = {}
        waiting = list(starts)
        while waiting:
            key = waiting.pop()
            if key not in static:
                static[key] = {}
                for url, target, dynamic in self._resolve_imports(key, import_map):
                    (lazy if dynamic else static[key])[url] = target
                    waiting.append(target)
        # Only an import map closes a cycle, and Firefox accepts none after the first module.
        cyclic = {url: key for url, key in lazy.items() if _has_cycle(_reach([key], static))}
        wanted = _reach([*starts, *cyclic.values()], static)
        urls = [*cyclic, *(url for imports in wanted.values() for url in imports)]
        self.entries[page].needs = list(dict.fromkeys([*self.entries[page].needs, *urls]))

    def _resolve_imports(self, key: str, import_map: ImportMap) -> Iterator[tuple[str, str, bool]]:
        self._compile(key)
        for specifier, base, dynamic, line in self._imports.get(key, []):
            url = import_map.resolve(specifier, base)
            if url is None:
                reason = "no import map of the page names this module"
                self.findings.append(Finding(key[1:], line, report.MISSING, specifier, reason))
            elif not is_local(url) and (target := self._take(url, specifier, key, line)):
                yield urldefrag(url).url, target, dynamic


def _reach(starts: list[str], static: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    reached: dict[str, dict[str, str]] = {}
    waiting = list(starts)
    while waiting:
        if (key := waiting.pop()) not in reached:
            reached[key] = static[key]
            waiting += static[key].values()
    return reached


def _has_cycle(graph: dict[str, dict[str, str]]) -> bool:
    with suppress(CycleError):
        TopologicalSorter({key: set(edges.values()) for key, edges in graph.items()}).prepare()
        return False
    return True

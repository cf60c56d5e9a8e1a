"""The public functions. Each takes a Profile, a file that `proton_py.load` reads, a folder, or a list to merge."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from proton_py import merging
from proton_py.formats import replacing
from proton_py.model import Profile

from . import advice, annotate, compare, kernels, query, records, samples, terminal
from .query import Query
from .sheet import Sheet
from .text import Screen
from .tree import Tree

if TYPE_CHECKING:
    from typing_extensions import Unpack

Source: TypeAlias = merging.Source | Sequence[merging.Source]


class Options(TypedDict, total=False):
    include: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    threshold: float | None
    depth: int | None
    peaks: Mapping[str, float] | None


class Table:
    """The answer to a query. `print` shows what the command would; iterating gives every row, unfolded."""

    def __init__(self, sheet: Sheet, as_text: Callable[[Screen], str]) -> None:
        self._sheet, self._as_text = sheet, as_text

    @cached_property
    def rows(self) -> list[records.Row]:
        """Parents before their children, heaviest first."""
        return list(records.rows(self._sheet))

    @property
    def run(self) -> dict[str, Any]:
        """The run's facts, with `complete` and `losses`."""
        return records.run_of(self._sheet)

    def to_json(self) -> str:
        records.write_json(self._sheet, text := io.StringIO())
        return text.getvalue()

    def to_csv(self) -> str:
        records.write_csv(self._sheet, text := io.StringIO())
        return text.getvalue()

    def __iter__(self) -> Iterator[records.Row]:
        return iter(self.rows)

    def __repr__(self) -> str:
        return self._as_text(Screen.of(sys.stdout)._replace(colour=False))


def view(profile: Source, metrics: str | Sequence[str] = (), **options: Unpack[Options]) -> Table:
    """The tree. `metrics` and the options `include`, `exclude`, `threshold`, `depth` and `peaks` are the command's."""
    asked = _query(metrics, options)
    return _table(query.view(tree_of(profile), asked), asked, profile)


def top(
    profile: Source, metrics: str | Sequence[str] = (), *, callers: str | None = None, **options: Unpack[Options]
) -> Table:
    """Kernels summed across call paths. With the regex `callers`, those that match, each above its callers."""
    asked = _query(metrics, options)
    return _table(kernels.top(tree_of(profile), asked, callers), asked, profile)


def diff(base: Source, new: Source, metrics: str | Sequence[str] = (), **options: Unpack[Options]) -> Table:
    """New minus base, node by node."""
    asked = _query(metrics, options)
    return _table(compare.diff(tree_of(base), tree_of(new), asked), asked, new, base)


def source(profile: Source, pattern: str | None = None, *, source_dirs: Sequence[str] = ()) -> Table:
    """PC samples by kernel and line, for the kernels, files or functions that match the regex."""
    files = samples.SourceFiles(source_dirs)
    sheet = samples.source(tree_of(profile), Query(), pattern, files)
    return Table(sheet, lambda screen: annotate.render(sheet, screen, files, title_of(profile), 1, False))


def findings(profile: Source, *, peaks: Mapping[str, float] | None = None) -> list[advice.Finding]:
    """At most five likely causes of lost time, the weightiest first."""
    asked = _query((), {"peaks": peaks})
    (result,), _ = query.filtered(asked, tree_of(profile))
    return advice.find(result.tree, asked.peaks)


def report(
    profile: Source,
    path: str | os.PathLike[str],
    *,
    base: Source | None = None,
    peaks: Mapping[str, float] | None = None,
    embed_source: bool = True,
) -> None:
    """Writes one offline HTML page. With a `base`, the page can also show the difference."""
    page = html_of(profile, base, peaks, embed_source)
    with replacing(path) as file:
        file.write(page.encode())


def html_of(profile: Source, base: Source | None, peaks: Mapping[str, float] | None, embed_source: bool) -> str:
    from . import page

    other = None if base is None else (tree_of(base), title_of(base))
    files = samples.SourceFiles() if embed_source else None
    return page.render(tree_of(profile), title_of(profile), _query((), {"peaks": peaks}), files, other)


def tree_of(profile: Source) -> Tree:
    return Tree(merging.load_or_merge(profile))


def title_of(profile: Source | None) -> str:
    if isinstance(profile, Sequence) and not isinstance(profile, str):
        return title + ", …" * (len(profile) > 1) if (title := title_of(profile[0])) else ""
    return "" if profile is None or isinstance(profile, Profile) else os.path.basename(os.path.abspath(profile))


def _query(metrics: str | Sequence[str], options: Options) -> Query:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}; choose from {', '.join(Options.__annotations__)}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given |= {name: _words(given[name], name) for name in ("include", "exclude") if name in given}
    asked = Query(_words(metrics, "metrics"), **given)
    asked.check()
    return asked


def _words(given: object, name: str) -> list[str]:
    words: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(word, str) for word in words):
        raise TypeError(f"{name} takes a str or a list of them, not {given!r}")
    return words


def _table(sheet: Sheet, asked: Query, profile: Source, base: Source | None = None) -> Table:
    look = terminal.Look(title_of(profile), title_of(base))
    sheet.notes += [warning[0].upper() + warning[1:] + "." for warning in sheet.warnings]
    sheet.warnings = []
    return Table(sheet, lambda screen: terminal.render(sheet, screen, asked, look))

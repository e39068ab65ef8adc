"""Finds the wanted columns among a table's names, whatever their case and order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.rows import quoted

_MOST_SHOWN = 20


@dataclass(frozen=True)
class Columns:
    names: Mapping[str, tuple[str, ...]]
    """For each wanted column, what a file may call it, the best name first."""
    required: tuple[str, ...]
    remedy: str
    """What to do if one is missing. A `{}` stands for the column."""
    header: tuple[str, ...] = ()
    """The names in order, for text that has no header."""
    folders: tuple[str, ...] = ()
    """Columns that are not in the file but in its folders' names. They count as the header's last."""

    def among(self, header: Sequence[str]) -> dict[str, int]:
        """Return the position of each wanted column that is there."""
        folded = [fold(name) for name in header]
        return {
            column: places[0]
            for column, names in self.names.items()
            if (places := [folded.index(name) for name in map(fold, names) if name in folded])
        }

    def suffice(self, found: dict[str, int]) -> bool:
        return len(found) > 1 and found.keys() >= set(self.required)

    def merit(self, header: Sequence[str]) -> tuple[int, ...]:
        """Rank a row as the header. All that suffice are equal, so the first of them wins."""
        found = self.among([*header, *self.folders])
        return (1,) if self.suffice(found) else (0, len(found), len(header))

    def fit(self, header: Sequence[str]) -> bool:
        return self.merit(header) == (1,)

    def locate(self, header: Sequence[str], where: str) -> dict[str, int]:
        """As `among`, but refuse a header that lacks a column or leaves a doubt. Those of `folders` are left out."""
        found = self.among([*header, *self.folders])
        if not self.suffice(found):
            missing = next(column for column in (*self.required, *self.names) if column not in found)
            raise InputError(
                f"{where}: there is no column {quoted(self.names[missing][0])} among {listed(header) or 'none'}. "
                f"{self.remedy.format(missing)}."
            )
        found = {column: place for column, place in found.items() if place < len(header)}
        folded = [fold(name) for name in header]
        for place in found.values():
            if folded.count(folded[place]) > 1:
                raise InputError(f"{where}: two columns are called {quoted(header[place])}. Rename one.")
            if len(uses := [column for column in found if found[column] == place]) > 1:
                raise InputError(f"{where}: {quoted(header[place])} cannot be both {' and '.join(uses)}.")
        return found


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:_MOST_SHOWN])) + ", …" * (len(names) > _MOST_SHOWN)


def fold(name: str) -> str:
    return name.strip().lstrip("#").strip().casefold()

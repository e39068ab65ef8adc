"""Finds the wanted columns among a table's names, whatever their case and order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.rows import quoted

_MOST_SHOWN = 12


@dataclass(frozen=True)
class Columns:
    names: Mapping[str, tuple[str, ...]]
    """For each wanted column, what a file may call it, the best name first."""
    required: tuple[str, ...]
    remedy: str
    """What to do if one is missing. A `{}` stands for the column."""

    def among(self, header: Sequence[str]) -> dict[str, int]:
        """Return the position of each wanted column that is there."""
        folded = [_fold(name) for name in header]
        return {
            column: places[0]
            for column, names in self.names.items()
            if (places := [folded.index(name) for name in map(_fold, names) if name in folded])
        }

    def suffice(self, found: dict[str, int]) -> bool:
        return len(found) > 1 and found.keys() >= set(self.required)

    def merit(self, header: Sequence[str]) -> tuple[int, ...]:
        """Rank a row as the header. All that suffice are equal, so the first of them wins."""
        found = self.among(header)
        return (1,) if self.suffice(found) else (0, len(found), len(header))

    def locate(self, header: Sequence[str], where: str) -> dict[str, int]:
        """As `among`, but refuse a header that lacks a column or leaves a doubt."""
        found = self.among(header)
        if not self.suffice(found):
            missing = next(column for column in (*self.required, *self.names) if column not in found)
            shown = ", ".join(map(quoted, header[:_MOST_SHOWN])) + ", …" * (len(header) > _MOST_SHOWN)
            raise InputError(
                f"{where}: there is no column {quoted(self.names[missing][0])} among {shown or 'none'}. "
                f"{self.remedy.format(missing)}."
            )
        folded = [_fold(name) for name in header]
        for place in found.values():
            if folded.count(folded[place]) > 1:
                raise InputError(f"{where}: two columns are called {quoted(header[place])}. Rename one.")
            if len(uses := [column for column in found if found[column] == place]) > 1:
                raise InputError(f"{where}: {quoted(header[place])} cannot be both {' and '.join(uses)}.")
        return found


def _fold(name: str) -> str:
    return name.strip().lstrip("#").strip().casefold()

"""The events of path lines, `u1/u2/u3:time ...`, found by the places of their separators.

Only times are read at once. A user is cut out of the text, or hashed where it lies, for the events that are kept.
"""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, offsets_of
from cassubts.pipeline.raw.rows import PLACEHOLDERS
from cassubts.pipeline.shards.ids import hash_ids, hash_slices, words_of

LATEST = 10**11  # no time after a path has more than 11 digits
_SPACE, _SLASH, _COLON = b" /:"
_EACH_BYTE = 0x0101010101010101


class PathText:
    """The last fields of a block's lines. Raises ValueError if an event is malformed.

    A token is what lies between two separators, and has the number of the second. An event is known by its last user's.
    """

    def __init__(self, fields: pl.Series) -> None:
        self._joined = pl.concat([pl.Series([""]), fields, pl.Series([" " * 8])]).str.join(" ").cast(pl.Binary)
        self._text: bytes = self._joined.item()
        codes = np.frombuffer(self._text, np.uint8)
        separates = codes == _SPACE
        separates |= codes == _SLASH
        separates |= codes == _COLON
        self._places = np.flatnonzero(separates)
        self._kinds = codes.take(self._places)
        space, colon = self._kinds == _SPACE, self._kinds == _COLON
        none_empty = separates[1:].take(self._places[:-1]) == (space[:-1] & space[1:])
        time_is_last = colon[:-1] == (space[1:] & ~space[:-1])
        if not (none_empty.all() and time_is_last.all()) or b"\t" in self._text or b"\r" in self._text:
            raise ValueError("an event is not of the form user/user:time")
        self._tokens = np.flatnonzero(colon)
        line_starts = offsets_of(fields.str.len_bytes().to_numpy() + 1)
        self.sizes = np.diff(self._tokens.searchsorted(self._places.searchsorted(line_starts)))
        """How many events each line has."""

    def events(self) -> pl.DataFrame:
        """Return `cascade`, `time`, and the `token` by which the other methods know an event."""
        cascade = np.repeat(np.arange(len(self.sizes), dtype=np.uint32), self.sizes)
        return pl.DataFrame({"cascade": cascade, "time": self._times(), "token": self._tokens})

    def names(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return the `user` and `parent` of some events. Nobody is null."""
        both = self._cut(*map(np.concatenate, zip(*self._users(events), strict=True))).replace(
            [*PLACEHOLDERS, ""], None
        )
        return pl.DataFrame({"user": both[: len(events)], "parent": both[len(events) :]})

    def hashes(self, events: pl.DataFrame) -> list[Array]:
        """Return `hash_ids` of the two columns of `names`, several times as fast."""
        columns = [hash_slices(self._text, *each) for each in self._users(events)]
        nobodies, suspect = hash_ids(pl.Series(PLACEHOLDERS)), np.zeros(2**16, bool)
        suspect[nobodies.astype(np.uint16)] = True  # one pass over the low bits, however many placeholders there are
        for hashes in columns:
            likely = np.flatnonzero(suspect.take(hashes.astype(np.uint16)))
            hashes[likely[np.isin(hashes[likely], nobodies)]] = 0
        return columns

    def passing(self, user: str) -> Array:
        """Return a mask of the events that have this user anywhere in their path."""
        tokens = np.flatnonzero(self._kinds[1:] != _SPACE) + 1
        starts, sizes = self._slices(tokens)
        alike = np.flatnonzero(sizes == len(user))
        found = tokens[alike[(self._cut(starts[alike], sizes[alike]) == user).to_numpy()]]
        return np.isin(np.arange(len(self._tokens)), self._tokens.searchsorted(found))

    def _slices(self, tokens: Array) -> tuple[Array, Array]:
        starts, sizes = self._places.take(tokens - 1, mode="clip"), self._places.take(tokens)
        starts += 1
        sizes -= starts
        return starts, sizes

    def _users(self, events: pl.DataFrame) -> list[tuple[Array, Array]]:
        """Return the starts and sizes of the last two users of each path. A parent that is not there has no size."""
        tokens = events["token"].to_numpy()
        starts, sizes = self._slices(tokens - 1)
        return [self._slices(tokens), (starts, sizes * (self._kinds.take(tokens - 1) == _SLASH))]

    def _cut(self, starts: Array, sizes: Array) -> pl.Series:
        return pl.select(
            pl.lit(self._joined).bin.slice(pl.Series(starts), pl.Series(sizes)).cast(pl.String)
        ).to_series()

    def _times(self) -> Array:
        """Read up to eight digits as one word, joining them into pairs, fours and eights. polars reads all else."""
        starts, sizes = self._slices(self._tokens + 1)
        digits = words_of(self._text)[starts]
        digits ^= ord("0") * _EACH_BYTE
        digits <<= (64 - 8 * sizes).view(np.uint64)
        over_nine = digits + (127 - 9) * _EACH_BYTE
        over_nine |= digits
        over_nine &= 128 * _EACH_BYTE
        others = np.flatnonzero((over_nine > 0) | (sizes > 8))
        for width, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0x00000000FFFFFFFF)):
            digits *= (10**width << 8 * width) + 1
            digits >>= 8 * width
            digits &= mask
        numbers = digits.view(np.int64)
        if len(others):
            read = self._cut(starts[others], sizes[others]).cast(pl.Int64, strict=False)
            if not read.is_between(-LATEST, LATEST, "none").fill_null(False).all():
                raise ValueError("a time is not a whole number of up to 11 digits")
            numbers[others] = read.to_numpy()
        return numbers

"""The events of path lines, `u1/u2/u3:time ...`, found by the places of their colons.

Only times are read at once. A user is cut out of the text, or hashed where it lies, for the events that are kept.
"""

from functools import cache, cached_property

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, offsets_of
from cassubts.pipeline.raw.rows import PLACEHOLDERS
from cassubts.pipeline.shards.ids import hash_ids, hash_slices, words_of

LATEST = 10**11  # no time after a path has more than 11 digits
_SPACE, _SLASH, _COLON = b" /:"
_MARGIN = 64  # spaces around the text, so that a word of it, or of a bitmap of it, can be read at any event
_EACH_BYTE = 0x0101010101010101


class PathText:
    """The last fields of a block's lines. Raises ValueError if an event is malformed."""

    def __init__(self, fields: pl.Series) -> None:
        lengths = fields.str.len_bytes().to_numpy() + 1
        margins = pl.Series([" " * (_MARGIN - 1)]), pl.Series([" " * (_MARGIN + -int(lengths.sum()) % 64)])
        self._joined = pl.concat([margins[0], fields, margins[1]]).str.join(" ").cast(pl.Binary)
        self._text: bytes = self._joined.item()
        self._codes, found = np.frombuffer(self._text, np.uint8), np.empty(len(self._text), bool)
        slashes, spaces = (np.packbits(np.equal(self._codes, each, out=found)) for each in (_SLASH, _SPACE))
        colons = np.packbits(np.equal(self._codes, _COLON, out=found))
        self._colons, self._breaks = _sparse_places(found), slashes | spaces
        joints, ends = slashes | colons, spaces & ~_following(spaces)
        empty = (joints & _following(joints | spaces)) | (spaces & _following(joints))
        count = len(self._colons)
        if empty.any() or b"\t" in self._text or b"\r" in self._text or not _ones(colons) == count == _ones(ends) - 1:
            raise ValueError("an event is not of the form user/user:time")
        self.sizes = np.diff(self._colons.searchsorted(_MARGIN + offsets_of(lengths)))
        """How many events each line has."""

    def events(self) -> pl.DataFrame:
        """Return `cascade`, `time`, and the place of the `colon`, by which the other methods know an event."""
        cascade = np.repeat(np.arange(len(self.sizes), dtype=np.uint32), self.sizes)
        return pl.DataFrame({"cascade": cascade, "time": self._times(), "colon": self._colons})

    def names(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return the `user` and `parent` of some events. Nobody is null."""
        both = self._cut(*map(np.concatenate, zip(*self._users(events), strict=True))).replace(
            [*PLACEHOLDERS, ""], None
        )
        return pl.DataFrame({"user": both[: len(events)], "parent": both[len(events) :]})

    def hashes(self, events: pl.DataFrame) -> list[Array]:
        """Return `hash_ids` of the two columns of `names`, several times as fast."""
        columns = [hash_slices(self._text, *each) for each in self._users(events)]
        nobodies, suspect = _nobodies(), np.zeros(2**16, bool)
        suspect[nobodies.astype(np.uint16)] = True  # one pass over the low bits, however many placeholders there are
        for hashes in columns:
            likely = np.flatnonzero(suspect.take(hashes.astype(np.uint16)))
            hashes[likely[np.isin(hashes[likely], nobodies)]] = 0
        return columns

    def passing(self, user: str) -> Array:
        """Return a mask of the events that have this user anywhere in their path."""
        places = np.flatnonzero(self._codes == ord(user[0]))
        for step, allowed in enumerate([b" /", *([code] for code in user.encode()), b"/:"], -1):
            places = places[np.isin(self._codes[places + step], list(allowed))]
        return np.isin(np.arange(len(self._colons)), self._colons.searchsorted(places))

    def _users(self, events: pl.DataFrame) -> list[tuple[Array, Array]]:
        """Return the starts and sizes of the last two users of each path. A parent that is not there has no size."""
        starts, sizes = self._user_before(events["colon"].to_numpy())
        parents, of_parents = self._user_before(starts - 1)
        return [(starts, sizes), (parents, of_parents * (self._codes.take(starts - 1) == _SLASH))]

    def _user_before(self, ends: Array) -> tuple[Array, Array]:
        """Return where the text since the last space or slash starts, and its size: the zeros that end their bitmap."""
        bits = words_of(self._breaks.data)[(ends >> 3) - 7].byteswap(inplace=True)
        bits >>= (8 - (ends & 7)).view(np.uint64)
        sizes = np.bitwise_count(bits ^ (bits - np.uint64(1))).astype(np.int64)
        sizes -= 1
        if len(long := np.flatnonzero(bits == 0)):
            sizes[long] = ends[long] - 1 - self._break_places[self._break_places.searchsorted(ends[long]) - 1]
        return ends - sizes, sizes

    @cached_property
    def _break_places(self) -> Array:
        return np.flatnonzero(np.unpackbits(self._breaks).view(bool))

    def _cut(self, starts: Array, sizes: Array) -> pl.Series:
        return pl.select(
            pl.lit(self._joined).bin.slice(pl.Series(starts), pl.Series(sizes)).cast(pl.String)
        ).to_series()

    def _times(self) -> Array:
        """Read up to seven digits as one word, joining them into pairs, fours and eights. polars reads all else."""
        digits = words_of(memoryview(self._text)[1:])[self._colons]
        digits ^= ord("0") * _EACH_BYTE
        over_nine = digits + (127 - 9) * _EACH_BYTE
        over_nine |= digits
        over_nine &= 128 * _EACH_BYTE
        over_nine ^= over_nine - np.uint64(1)
        bits = np.bitwise_count(over_nine) - np.uint8(8)  # those of the digits before the first other byte
        others = np.flatnonzero((digits >> bits).astype(np.uint8) != _SPACE ^ ord("0"))
        digits <<= 64 - bits
        for width, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0x00000000FFFFFFFF)):
            digits *= (10**width << 8 * width) + 1
            digits >>= 8 * width
            digits &= mask
        numbers = digits.view(np.int64)
        if len(others):
            starts = self._colons[others] + 1
            ends = self._break_places[self._break_places.searchsorted(starts)]
            read = self._cut(starts, ends - starts).cast(pl.Int64, strict=False)
            if not read.is_between(-LATEST, LATEST, "none").fill_null(False).all() or _SLASH in self._codes[ends]:
                raise ValueError("a time is not a whole number of up to 11 digits")
            numbers[others] = read.to_numpy()
        return numbers


@cache
def _nobodies() -> Array:
    return hash_ids(pl.Series(PLACEHOLDERS))


def _sparse_places(mask: Array) -> Array:
    """As `np.flatnonzero`, and twice as fast, where no four neighbours hold two. Those that do give one wrong place."""
    fours = mask.view("<u4")
    places = np.flatnonzero(fours != 0)
    within = fours.take(places)
    within *= 0x00010203
    within >>= 24
    places <<= 2
    places += within
    return places


def _following(bitmap: Array) -> Array:
    """Mark the bytes that follow those marked in a bitmap."""
    moved = bitmap >> 1
    moved[1:] |= bitmap[:-1] * np.uint8(128)
    return moved


def _ones(bitmap: Array) -> int:
    return int(np.bitwise_count(bitmap.view(np.uint64)).sum())

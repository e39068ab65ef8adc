"""What a query reads in history: how busy the platform is, and the record of its poster and of those who took part."""

import numpy as np

from cassubts.model.ensemble.history import MEMORY, UNIT, History
from cassubts.model.ensemble.ledger import key_of
from cassubts.model.ensemble.usual import STAGES
from cassubts.model.features.matrix import Columns, grouped, log_count
from cassubts.model.features.observed import Observed, named, short_ids
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.task.durations import DAY

_SAMPLE = 32  # the events whose users a query looks up
_REFERENCES = 32
_ENOUGH_PAPERS = 0.6  # the share of those in training that an input must hold for its references to count
_THIN = 50  # new events that are this many times rarer than the stored ones are not the whole feed


def history_features(history: History, observed: Observed, view: View) -> Columns:
    """Where the input is far from the whole feed, users are taken as stored, and the platform as usual (NaN)."""
    moments = view.moments
    platform, thin = _platform(history, observed, view, moments - history.start)
    now = np.where(thin, history.until, moments - history.start)
    poster, users = _participants(history, observed, now, thin)
    posters = observed.timelines.users[observed.start[:, 0]]
    if view.protocol.of_papers:  # the rest would only repeat the paper's own citations
        references = {name: each for name, each in poster.items() if name.startswith("joined")}
        own = grouped(references=references | _references(history, posters, now))
    else:
        own = grouped(poster=poster | _earlier_posts(history, observed, posters, now))
        users |= _other_posts(history, observed, now, thin)
    rhythm = _rhythm(history, moments, observed.ages) if view.protocol.clock == "seconds" else {}
    columns = grouped(context=rhythm, platform=platform | _lately_closed(history, now), users=users) | own
    return _without_references(columns, history, view) if view.protocol.of_papers else columns


def _without_references(columns: Columns, history: History, view: View) -> Columns:
    """A reference to a paper that the input lacks is lost. If many are, take all that rests on them as usual (NaN)."""
    until, posted = history.start + history.until, view.queries["posted"].to_numpy()
    assert view.cascades is not None
    if len(view.cascades.until(until)) >= _ENOUGH_PAPERS * history.posts:
        return columns
    new, later = posted >= until, view.moments > until
    return columns | {
        name: np.where(later if name.startswith("platform") else new, np.nan, each)
        for name, each in columns.items()
        if not name.startswith("users.answered")
    }


def looked_up(observed: Observed) -> Array:
    """Return the users whose records each query reads, or 0: its poster, the last event's parent, and a sample."""
    rows, shares = _sample(observed)
    poster, parent = observed.timelines.users[observed.start], short_ids(observed.events["parent"][rows[:, :1]])
    return np.hstack([poster, np.where(parent > 0, parent, poster), observed.timelines.users[rows] * (shares > 0)])


def _sample(observed: Observed) -> tuple[Array, Array]:
    """Return rows from the last event back, ever further apart, and how many events each stands for."""
    place, count = np.arange(_SAMPLE + 1), observed.end - observed.start - 1
    steps = place + (count - _SAMPLE).clip(0) * place**2 // _SAMPLE**2
    rows, exists = observed.back(steps[:, :-1])
    return rows, np.diff(steps) * exists


def _platform(history: History, observed: Observed, view: View, now: Array) -> tuple[Columns, Array]:
    """Compare the rates of events elsewhere over several stretches, since a rate itself would only tell the date.

    Also mark the queries whose input is not the whole feed.
    """
    fixed = [np.minimum(history.ticks(horizons), now.clip(1)) for horizons in (1 / 256, 1 / 32, 1 / 4, 2, 16)]
    lasts = 1, 16, 64
    waits = observed.since(observed.back(np.array(lasts) - 1)[0])
    lengths = np.column_stack([(now - history.until).clip(0), *fixed, observed.ages, waits])
    events = history.totals("events", key_of(0, now), list(lengths.T))[:, 0].T
    posts = history.totals("posts", key_of(0, now), fixed)[:, 0].T
    if not view.protocol.of_papers:
        own = history.follows(view.queries)[:, None] * observed.within(lengths)
        events = (events - own).clip(0)  # history lacks those that came late, or that it has forgotten
    stored = history.totals("events", key_of(0, [history.until]), [history.horizon]).item()
    thin = _THIN * (events[:, 0] + 1) < stored * np.minimum(lengths[:, 0] / history.horizon, 1)

    of_events, of_posts = (log_count(each) - np.log2(lengths[:, 1:6]) for each in (events[:, 1:6], posts))
    busy = log_count(events[:, 6:]) - log_count(np.exp2(of_events[:, -1:]) * lengths[:, 6:])
    columns = {
        **named("events", (1, 2, 3, 4), -np.diff(of_events)),
        **named("posts", (1, 2, 3, 4), -np.diff(of_posts)),
        **named("since_last", (0, *lasts), busy),
        "events_per_post": of_events[:, 3] - of_posts[:, 3],
    }
    return {name: np.where(thin, np.nan, each) for name, each in columns.items()}, thin


def _lately_closed(history: History, now: Array) -> Columns:
    """How far the cascades that have just reached the horizon beat what is usual."""
    count, surprise = history.totals("closed", key_of(0, now), [history.ticks(2), history.ticks(32)]).swapaxes(0, 1)
    return named("closed", (2, 32), (surprise / UNIT / (count + 30)).T)


def _rhythm(history: History, moments: Array, ages: Array) -> Columns:
    """How busy the hours just before and just after the moment usually are."""
    percents, now = (12, 50, 200), moments[:, None]
    lengths = np.minimum(ages[:, None] * percents // 100, DAY) + 1
    return {
        **named("busy_before", percents, np.log2(history.usual.rhythm(now - lengths, now))),
        **named("busy_after", percents, np.log2(history.usual.rhythm(now, now + lengths))),
    }


def _participants(history: History, observed: Observed, now: Array, thin: Array) -> tuple[Columns, Columns]:
    """Return the poster's record, and the others': on average, with the recent ones weighing more, and the last's."""
    users, (rows, shares) = looked_up(observed), _sample(observed)
    waits = observed.since(np.hstack([rows[:, :1], rows[:, :1], rows]))
    places = np.flatnonzero(users)
    keys = key_of(users.take(places), now.take(places // users.shape[1]))
    order = np.argsort(keys)
    places, keys = places[order], keys[order]
    records = _records(history, keys, ((waits - 1) * ~thin[:, None]).take(places))

    values = np.zeros((users.size, len(records)), np.float32)
    values[places] = np.array(list(records.values())).T
    values = values.reshape(*users.shape, -1)
    values[thin, :, list(records).index("active_since")] = np.nan
    weights = np.stack([shares, shares * np.exp2(3 - 3 * waits[:, 2:] / observed.ages[:, None])], 1)
    overall, recent = (np.float32(weights / (weights.sum(2, keepdims=True) + 0.5)) @ values[:, 2:]).swapaxes(0, 1)

    def columns(table: Array, ending: str, *only: str) -> Columns:
        return {name + ending: each for name, each in zip(records, table.T, strict=True) if name in (only or records)}

    return columns(values[:, 0], ""), {
        **columns(overall, ""),
        **columns(recent, "_recent"),
        **columns(values[:, 2], "_last", "joined_32", "active_since", "soon", "comes_back"),
        **columns(values[:, 1], "_parent", "joined_32", "active_since", "comes_back"),
    }


def _records(history: History, keys: Array, waits: Array) -> Columns:
    """Return features of users at moments. Means are shrunk toward what is usual, by as much as a few records."""

    def totals(name: str, *lengths: Array | int) -> Array:
        return history.totals(name, keys, lengths).astype(np.float32)

    ticks, ever = history.ticks, history.ticks(MEMORY)
    (since, *_), (lately, *_), (joins, pace, age, _) = totals("joined", waits, ticks(1 / 4), ticks(32))
    (answers,), (all_answers,) = totals("answered", ticks(1 / 5), ticks(16))
    ((sequels, soon, back),), ((closed, finished),) = totals("soon", ever), totals("finished", ever)
    usual_pace, usual_age = history.usual.joined.tolist()
    return {
        "active_since": log_count(since),
        "joined_0.25": log_count(lately),
        "joined_32": log_count(joins),
        "joined_never": np.float32(joins == 0),
        "joined_at_pace": (pace / UNIT - joins * usual_pace) / (joins + 3),
        "joined_at_age": (age / UNIT - joins * usual_age) / (joins + 3),
        "answered_0.2": log_count(answers),
        "answered_16": log_count(all_answers),
        "soon": soon / UNIT / (sequels + 5),
        "comes_back": back / UNIT / (sequels + 5),
        "finished": finished / UNIT / (closed + 10),
    }


def _earlier_posts(history: History, observed: Observed, posters: Array, now: Array) -> Columns:
    """How the poster's finished cascades stood at this age and fared after it, and how often they post."""
    stages, ages = np.log((STAGES * history.horizon).clip(history.horizon / 1000)), observed.ages
    at_age = np.array([np.interp(np.log(ages), stages, each) for each in np.eye(len(stages))])
    totals = history.totals("posted", key_of(posters, now), [history.ticks(8), history.ticks(MEMORY)]) * (posters > 0)
    count, by_stage = totals[:, 0], totals[:, 1:].reshape(2, 3, *at_age.shape)
    surprise, size, growth = (by_stage * at_age).sum(2).swapaxes(0, 1) / UNIT
    before = history.totals("started", key_of(posters, now - ages), [*map(history.ticks, (1 / 256, 1 / 16, 2, 32))])
    return {
        **named("posts", (8, MEMORY), log_count(count).T),
        **named("known", (8, MEMORY), (count / (count + 1)).T),
        **named("fared", (8, MEMORY), (surprise / (count + 2)).T),
        **named("grew", (8, MEMORY), (growth / (count + 1)).T),
        **named("outdone", (8, MEMORY), ((log_count(observed.end - observed.start).T * count - size) / (count + 1)).T),
        **named("posts_before", (1, 2, 3, 4), log_count(before[:, 0] * (posters > 0)).T),
    }


def _other_posts(history: History, observed: Observed, now: Array, thin: Array) -> Columns:
    """Whether the poster and the last to take part have moved on to new posts, and how often they post at all."""
    rows = np.hstack([observed.start, observed.end - 1])
    users, waits = observed.timelines.users[rows], (observed.since(rows) - 1) * ~thin[:, None]
    counts = history.totals("started", key_of(users, now[:, None]).ravel(), [waits.ravel(), history.ticks(32)])
    since, ever = log_count(counts.reshape(2, -1, 2) * (users > 0))
    return named("posted_since", (0, 1), since) | named("posted", (0, 1), ever)


def _references(history: History, papers: Array, now: Array) -> Columns:
    """How much each paper's references have been cited: lately, before that, and ever."""
    keys, fifth = key_of(papers, now), history.ticks(1 / 5)
    levels = [level["joined"].last_values(keys, history.ticks(MEMORY), _REFERENCES) for level in history.levels]
    found = np.hstack(levels[::-1]).view(np.uint32)
    owner, place = np.nonzero((found > 0) & (np.cumsum(found > 0, 1) <= _REFERENCES) & (found != papers[:, None]))
    keys, place = np.unique(key_of(found[owner, place], now[owner]), return_inverse=True)
    lately, twice, ever = history.totals("answered", keys, [fifth, 2 * fifth, 16 * fifth])[:, 0, place]

    def total(values: Array | None = None) -> Array:
        return np.bincount(owner, values, len(now))

    counts, young = {"lately": lately, "before": twice - lately, "ever": ever}, twice == ever
    return {
        **{name: total(log_count(each)) / total().clip(1) for name, each in counts.items()},
        "count": log_count(total()),
        "new": log_count(total(lately == ever)),
        "young": log_count(total(young)),
        "young_lately": total(young * log_count(lately)) / (total(young) + 1),
        "rising": total(log_count(lately) - log_count(ever - lately) / 2) / (total() + 1),
        "share_lately": log_count(total((lately - 1).clip(0) / (ever + 1))),
    }

"""`report.html`: what the comparison found, the evidence for each shard folder, and the protocol."""

from collections.abc import Iterator, Sequence

from cassubts.model.compare import charts, tables
from cassubts.model.compare.standings import Standings
from cassubts.model.compare.trials import Trial
from cassubts.model.report.intervals import DRAWS, LEVEL
from cassubts.model.report.page import Block, Facts, Finding, Grid, Note, Section, render


def report(every: Sequence[Standings], models: Sequence[str], seeds: int, searched: Sequence[Trial]) -> str:
    scored = [standings for standings in every if standings.trials]
    summary: list[Block] = [*map(_finding, scored), *_notes(every), tables.overview(every, models)]
    sections = [
        Section("Summary", summary),
        *(Section(standings.name, list(_evidence(standings))) for standings in scored),
        Section("Protocol", list(_protocol(every, searched))),
    ]
    counts = (len(models), "model"), (seeds, "seed"), (len(every), "shard folder")
    subtitle = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for count, noun in counts)
    return render("Cascade forecasts compared", subtitle, sections)


def _finding(standings: Standings) -> Finding:
    best, level = standings.ranking[0], standings.level_with_best
    claim = f"On {standings.name}, {best} has the lowest test MSLE: {standings.score(best, 'msle'):.3f}."
    if len(standings.ranking) == 1:
        return Finding("No rival", "neutral", claim, "No other model has a result.")
    if level:
        return Finding("Within noise", "neutral", claim, f"The test set cannot tell it from {', '.join(level)}.")
    gap = standings.gap(second := standings.ranking[1], best)
    evidence = f"The next is {second}, behind by {gap.value:.3f} ({gap.low:.3f} to {gap.high:.3f})."
    return Finding("Clear lead", "good", claim, evidence)


def _notes(every: Sequence[Standings]) -> Iterator[Note]:
    """Yield each failure, and each cap that touched a cascade."""
    for standings in every:
        seeds: dict[tuple[str, str | None], list[str]] = {}
        for trial in standings.failed:
            seeds.setdefault((trial.model, trial.error), []).append(str(trial.seed))
        for (model, error), failed in seeds.items():
            yield Note(f"{model} failed on {standings.name} at seed {', '.join(failed)}. {error}")
        for model, cap, touched in _caps(standings):
            if touched:
                yield Note(f"On {standings.name}, {model}'s cap ({cap}) touched {touched:,} cascades. All are scored.")


def _caps(standings: Standings) -> Iterator[tuple[str, str, int]]:
    for model, (trial, *_) in standings.trials.items():
        if cap := (facts := trial.metrics["facts"]).get("cap"):
            yield model, f"{cap} = {trial.settings[cap]}", facts["capped"]


def _evidence(standings: Standings) -> Iterator[Block]:
    yield f"{standings.shards.protocol}. Scores are on the {len(standings.actual):,} test cascades."
    yield from tables.scores(standings)
    if len(standings.ranking) > 1:
        yield charts.gaps_from_best(standings)
    if standings.ablations:
        yield charts.ablations(standings)
    yield charts.predicted_against_actual(standings)
    yield charts.error_by_size(standings)
    if standings.trained:
        yield charts.training_time(standings)


def _protocol(every: Sequence[Standings], searched: Sequence[Trial]) -> Iterator[Block]:
    yield (
        "Every model reads the same shards, learns from train, stops on val, and is scored on test by the same code. "
        "Its input ends at the window. Growth is the number of events from the window to the horizon, and MSLE is "
        "the mean squared error of the target. Seeds change the training and not the split."
    )
    yield (
        f"An interval holds the middle {LEVEL:.0%} of {DRAWS:,} resamples. Each draws the test cascades afresh, the "
        "same ones for both models, and each model's seeds. Intervals are not widened for the number of comparisons, "
        "nor for the best model having been picked on the same cascades."
    )
    facts = [_facts(standings) for standings in every]
    rows = [[name, *(each[name] for each in facts)] for name in facts[0]]
    yield Grid(["", *(standings.name for standings in every)], rows, "The shards.", labels=1 + len(every))
    yield tables.data_sets(every)
    if searched:
        yield f"Settings were chosen on val, at seed 0, from {len(searched):,} tries in all, which search.csv lists."
    folders: dict[tuple[str, str], list[str]] = {}
    for standings in every:
        for model, (trial, *_) in standings.trials.items():
            chosen = ", ".join(f"{name}={value}" for name, value in trial.settings.items() if value is not None)
            folders.setdefault(
                (model, chosen or ("none" if trial.run else "forecasts made elsewhere, whose inputs we cannot check")),
                [],
            ).append(standings.name)
    yield "The settings of each model:"
    yield Facts(
        {
            model + f" on {', '.join(names)}" * (len(names) < len(every)): chosen
            for (model, chosen), names in folders.items()
        }
    )


def _facts(standings: Standings) -> dict[str, str]:
    shards, protocol = standings.shards, standings.shards.protocol
    sizes = f"{protocol.min_observed:,} " + (f"to {protocol.max_observed:,}" if protocol.max_observed else "or more")
    hours = ", posted in hours {}-{}".format(*protocol.hours) if protocol.clock == "seconds" else ""
    return {
        "Source": protocol.source,
        "Window": protocol.duration(protocol.window),
        "Horizon": protocol.duration(protocol.horizon),
        "Cohort": f"{sizes} observed{hours}",
        "Split": protocol.split + (f", seed {protocol.seed}" if protocol.split == "random" else ""),
        "Target": protocol.target,
        "Sampling": protocol.sampling,
        "Touched by a cap": ", ".join(f"{count:,} in {model}" for model, _, count in _caps(standings)) or "no caps",
        "Fingerprint": shards.fingerprint[:16],
    }

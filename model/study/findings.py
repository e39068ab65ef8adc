"""The paper's findings, each judged on this data. A difference counts only if its interval leaves out 0."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cassubts.model.features.matrix import GROUPS
from cassubts.model.report.intervals import Estimate, estimate, resampled_means
from cassubts.model.report.page import Finding, listed, number, percent, sentence
from cassubts.model.study.examples import tallest_late_peak
from cassubts.model.study.experiments import (
    ALL,
    HOURS,
    PAPERS,
    PEAK_COUNTS,
    PERIODS,
    STRENGTHS,
    WITH_TEXT,
    no_room_for_peaks,
)
from cassubts.model.study.trial import FEWEST_TEST, Experiment, Lab, Trial
from cassubts.pipeline.ragged import Array

HOLDS, FAILS, UNCLEAR, NOT_FOUND, UNTESTED = "Holds", "Does not hold", "Unclear", "Not found", "Not tested"
IN_RMSE, IN_MSLE, IN_BIAS = "In RMSE only", "In MSLE only", "In bias only"
_OUTCOMES = {
    "confirms {}": [HOLDS],
    "partly confirms {}": [IN_RMSE, IN_MSLE, IN_BIAS],
    "contradicts {}": [FAILS],
    "leaves {} open": [UNCLEAR, NOT_FOUND],
    "cannot test {}": [UNTESTED],
}
DRIFT_LEVEL = 0.99
_DYNAMICS, _CONTENT = GROUPS["dynamics"], GROUPS["content"]


def judge(lab: Lab, features: Experiment, bursts: Experiment, activity: Experiment, drift: Experiment) -> list[Finding]:
    names = [GROUPS[group] for group in ("repost", "following", "content")]
    others = {name: features.trials[name] for name in names if name in features.trials}
    no_short = features.skipped.get(ALL)
    no_long = no_short or "there is only one horizon, so no short and long term" * (len(lab.horizons) == 1)
    about_features = [
        ("Error grows with the horizon.", no_long, lambda: _error_grows(lab, features.trials[PAPERS])),
        ("Early dynamics are the best group in the short term.", no_short, lambda: _leads(lab, features, others, 0)),
        ("Early dynamics are the best group in the long term.", no_long, lambda: _leads(lab, features, others, -1)),
        ("Early dynamics lose the most power.", no_long, lambda: _loses_most(features.trials[_DYNAMICS], others)),
        ("The networks and the content predict little.", no_short, lambda: _others_lag(lab, features, others)),
    ]
    return [
        *(untested(claim, reason) if reason else finding(claim, *test()) for claim, reason, test in about_features),
        _most_burst(lab),
        _harder(lab, "Stronger bursts are harder to forecast.", bursts, STRENGTHS),
        _harder(lab, "Several peaks are harder to forecast than one.", bursts, PEAK_COUNTS),
        _harder(lab, "Posts made in quiet hours are harder to forecast.", activity, list(HOURS)),
        _drifts(lab, drift),
    ]


def _error_grows(lab: Lab, overall: Trial) -> tuple[str, str]:
    rmse, msle = overall.rmse, overall.msle
    return on_both_scales([rmse[-1] - rmse[0]], [msle[-1] - msle[0]]), (
        f"From {lab.horizon(0)} to {lab.horizon(-1)}, RMSE goes from {number(rmse[0, 0])} to {number(rmse[-1, 0])} "
        f"and MSLE from {number(msle[0, 0])} to {number(msle[-1, 0])}."
    )


def _leads(lab: Lab, features: Experiment, others: dict[str, Trial], rung: int) -> tuple[str, str]:
    dynamics, rival = features.trials[_DYNAMICS], min(others, key=lambda name: others[name].msle[rung, 0])
    verdict = _worse([(each, dynamics) for each in others.values()], rung)
    return verdict, _compared(lab, {_DYNAMICS: dynamics, rival: others[rival]}, rung)


def _loses_most(dynamics: Trial, others: dict[str, Trial]) -> tuple[str, str]:
    rival = max(others, key=lambda name: others[name].power_loss[-1, 0])
    in_counts = [dynamics.rmse_factor[-1] - each.rmse_factor[-1] for each in others.values()]
    in_logs = [dynamics.power_loss[-1] - each.power_loss[-1] for each in others.values()]
    return on_both_scales(in_counts, in_logs), " ".join(
        f"For {name}, RMSE grows by a factor of {number(each.rmse_factor[-1, 0])} and power goes from "
        f"{percent(each.power[0, 0])} to {percent(each.power[-1, 0])}."
        for name, each in ((_DYNAMICS, dynamics), (rival, others[rival]))
    )


def _others_lag(lab: Lab, features: Experiment, others: dict[str, Trial]) -> tuple[str, str]:
    if WITH_TEXT in features.trials:
        others = {**others, _CONTENT: features.trials[WITH_TEXT]}
    dynamics = features.trials[_DYNAMICS].power[0]
    powers = listed([f"{percent(each.power[0, 0])} for {name}" for name, each in others.items()])
    return all_positive([dynamics / 2 - each.power[0] for each in others.values()]), (
        f"At {lab.horizon(0)}, power (the share of MSLE saved) is {powers}. "
        f"Little means under half of the {percent(dynamics[0])} for {_DYNAMICS}."
    )


def _most_burst(lab: Lab) -> Finding:
    """Judged on peaks after the window: a strong start is a peak too, but was observed, and so surprises nobody."""
    claim, peaks = "Most cascades burst.", lab.hindsight.peaks
    if reason := no_room_for_peaks(lab) or "there are too few cascades to tell" * (len(peaks) < FEWEST_TEST):
        return untested(claim, reason)
    late = tallest_late_peak(lab) > 0
    none, one, several = (percent(np.mean(np.minimum(peaks.sizes, 2) == count)) for count in range(3))
    evidence = (
        f"{percent(late.mean())} have a peak after the window. Counting those inside it too, {none} have no peak, "
        f"{one} one and {several} several (the paper: 14%, 33% and 53%)."
    )
    return finding(claim, all_positive([resampled_means(late) - 0.5]), evidence)


def _harder(lab: Lab, claim: str, experiment: Experiment, hardest_first: Sequence[str]) -> Finding:
    trials = {name: experiment.trials[name] for name in hardest_first if name in experiment.trials}
    if len(trials) < 2:
        name = next(name for name in hardest_first if name not in trials)
        shared = all(experiment.skipped.get(each) == experiment.skipped[name] for each in hardest_first)
        return untested(claim, experiment.skipped[name] if shared else f"{name}: {experiment.skipped[name]}")
    return finding(claim, _worse(list(pairwise(trials.values())), -1), _compared(lab, trials, -1))


def _drifts(lab: Lab, drift: Experiment) -> Finding:
    """Judged on the log scale: in counts, one huge cascade in either period would pass for drift."""
    claim = "Features drift, so a model does worse on later posts."
    if drift.skipped:
        return untested(claim, drift.skipped[PERIODS[0]])
    later, same = (drift.trials[name] for name in PERIODS)
    rise = estimate(later.msle[-1] - same.msle[-1], DRIFT_LEVEL)
    shift = estimate(later.bias[-1] - same.bias[-1], DRIFT_LEVEL)
    evidence = (
        f"At {lab.horizon(-1)}, MSLE is {number(later.msle[-1, 0])} on later posts and {number(same.msle[-1, 0])} on "
        f"held-out posts of the training period; the difference lies between {rise.low:+.2f} and {rise.high:+.2f} "
        f"({DRIFT_LEVEL:.0%} interval)."
    )
    if shift.sign:
        evidence += f" Later posts grow {2**-shift.value:.2f} times as much as earlier ones with the same forecast."
    return finding(claim, HOLDS if rise.sign > 0 else IN_BIAS if shift.sign else NOT_FOUND, evidence)


def _worse(pairs: list[tuple[Trial, Trial]], rung: int) -> str:
    """Judge the claim that the first of each pair has the larger error."""
    in_counts = [first.rmse[rung] - second.rmse[rung] for first, second in pairs]
    return on_both_scales(in_counts, [first.msle[rung] - second.msle[rung] for first, second in pairs])


def _compared(lab: Lab, trials: dict[str, Trial], rung: int) -> str:
    rmse = listed([f"{number(each.rmse[rung, 0])} for {name}" for name, each in trials.items()])
    msle = listed([number(each.msle[rung, 0]) for each in trials.values()])
    return f"At {lab.horizon(rung)}, RMSE is {rmse}; MSLE is {msle}."


def finding(claim: str, verdict: str, evidence: str) -> Finding:
    return Finding(verdict, {HOLDS: "good", FAILS: "bad"}.get(verdict, "neutral"), claim, evidence)


def untested(claim: str, reason: str) -> Finding:
    return finding(claim, UNTESTED, sentence(reason))


def all_positive(differences: list[Array]) -> str:
    """Judge the claim that each of these, given as bootstrap draws, is above 0."""
    return {1: HOLDS, 0: UNCLEAR, -1: FAILS}[min(estimate(each).sign for each in differences)]


def on_both_scales(in_counts: list[Array], in_logs: list[Array]) -> str:
    """The paper's claims are about RMSE in counts, so only that can contradict one."""
    by_rmse, by_msle = all_positive(in_counts), all_positive(in_logs)
    if (by_rmse == HOLDS) != (by_msle == HOLDS):
        return IN_RMSE if by_rmse == HOLDS else IN_MSLE
    return by_rmse


def reach(lab: Lab, features: Experiment) -> str:
    """Say how far ahead forecasts beat assuming average growth."""
    if ALL not in features.trials:
        return f"No forecast could be scored: the cohort is {features.skipped[ALL]}."
    power = [estimate(draws) for draws in features.trials[ALL].power]
    beaten = [rung for rung, each in enumerate(power) if each.sign > 0]
    start = f"After a window of {lab.shards.protocol.duration(lab.shards.protocol.window)}, forecasts"
    if not beaten:
        return f"{start} do not clearly beat assuming average growth at any horizon up to {lab.horizon(-1)}."
    limit = "the furthest horizon tried" if beaten[-1] == len(power) - 1 else "and not clearly beyond"
    if gaps := [lab.horizon(rung) for rung in range(beaten[-1]) if rung not in beaten]:
        limit += f" (though not clearly at {listed(gaps)})"
    saved = [_saved(power[rung], lab.horizon(rung)) for rung in sorted({0, beaten[-1], len(power) - 1})]
    return (
        f"{start} beat assuming average growth up to {lab.horizon(beaten[-1])} from the post, {limit}. "
        f"They cut MSLE by {listed(saved)}."
    )


def tally(findings: list[Finding]) -> str:
    """Say how many of the paper's findings hold."""
    counts = {words: sum(each.verdict in meant for each in findings) for words, meant in _OUTCOMES.items()}
    outcome = listed([words.format(count) for words, count in counts.items() if count])
    return f"Of {len(findings)} findings in Cao, Liu and Xu (2021), this data {outcome}."


def _saved(power: Estimate, horizon: str) -> str:
    return f"{percent(power.value)} at {horizon} ({percent(power.low)} to {percent(power.high)})"

"""A counterpart of each of the paper's five figures, with the panels that the data supports."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_lowercase

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cassubts.model.features.matrix import GROUPS
from cassubts.model.report.figures import COLOURS, GREY, INK, WIDTH, picture
from cassubts.model.report.page import Picture
from cassubts.model.study import examples, panels
from cassubts.model.study.examples import lay_out
from cassubts.model.study.experiments import ALL, AVERAGE, HOURS, PEAK_COUNTS, PERIODS, STRENGTHS, no_time_of_day
from cassubts.model.study.panels import EASY, HARD
from cassubts.model.study.trial import Experiment, Lab, Trial

_TITLES = {"rmse": "RMSE of total size", "msle": "MSLE", "power": "Power: share of MSLE saved"}


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], None]
    caption: str = ""


def by_group(lab: Lab, features: Experiment) -> Iterator[Picture]:
    colours = {ALL: INK, **dict(zip(GROUPS.values(), COLOURS, strict=False)), AVERAGE: GREY}
    shown = _scores(lab, features, colours, list(_TITLES), legend=False)
    return _figure("Figure 1. Each group of features alone, and all together.", [], shown, legend_below=True)


def by_strength(lab: Lab, bursts: Experiment) -> Iterator[Picture]:
    shown = []
    if twins := examples.twins(lab):
        pair = dict(zip(("a burst after the window", "none after the window"), twins, strict=True))
        names = " and ".join(each.cascade_id for each in twins)
        caption = f"Cascades {names} were close in size when the shaded window ended."
        shown.append(Panel("Alike at first", partial(panels.curves, lab, pair), caption))
    colours = dict(zip(STRENGTHS, (HARD, COLOURS[2], EASY), strict=True))
    return _figure("Figure 2. The strength of bursts.", shown, _scores(lab, bursts, colours))


def by_peaks(lab: Lab, bursts: Experiment, overall: Trial | None) -> Iterator[Picture]:
    shown = []
    if overall:
        example = examples.bursting(lab, overall)
        caption = f"Test cascade {example.cascade_id}, and its forecast from all features."
        shown.append(Panel("One cascade", partial(panels.curves, lab, {"actual": example}), caption))
        caption = "A dot marks each peak." if len(example.peaks) else "It has no peak."
        shown.append(Panel("Its net growth", partial(panels.net_growth, lab, example), caption))
        if lab.shards.protocol.later_edges:
            tree = lay_out(lab.shards, example)
            caption = (
                f"{len(tree.time):,} of its users, outward from the poster, in the colour of the peak near which "
                "they joined, or else grey. A larger dot was reposted more."
            )
            shown.append(Panel("Its tree", partial(panels.burst_tree, lab, example, tree), caption))
    return _figure("Figure 3. Several peaks against one.", shown, _scores(lab, bursts, _hard_and_easy(PEAK_COUNTS)))


def by_hour(lab: Lab, activity: Experiment, overall: Trial | None) -> Iterator[Picture]:
    shown = []
    if not no_time_of_day(lab):
        caption = "Every repost in the cohort, up to the horizon."
        shown.append(Panel("Reposts by hour of day", partial(panels.hours_of_day, lab), caption))
        hour = lab.shards.cascades["hour"]
        quiet = hour.is_between(*HOURS["quiet hours"], "left").to_numpy()
        if overall and (example := examples.underrated(lab, overall, quiet)):
            minutes = int(hour[example.row] * 60)
            caption = f"Test cascade {example.cascade_id}, posted at {minutes // 60}:{minutes % 60:02}."
            shown.append(Panel("A post in the quiet hours", partial(panels.curves, lab, {"actual": example}), caption))
    return _figure("Figure 4. The daily rhythm.", shown, _scores(lab, activity, _hard_and_easy(list(HOURS))))


def by_period(lab: Lab, drift: Experiment) -> Iterator[Picture]:
    title = "Figure 5. One model, fitted on the earlier period and tested on both."
    return _figure(title, [], _scores(lab, drift, _hard_and_easy(PERIODS)))


def _hard_and_easy(names: Sequence[str]) -> dict[str, str]:
    return dict(zip(names, (HARD, EASY), strict=True))


def _scores(
    lab: Lab,
    experiment: Experiment,
    colours: dict[str, str],
    scores: Sequence[str] = ("rmse", "msle"),
    legend: bool = True,
) -> list[Panel]:
    lines = [(name, experiment.trials[name], colour) for name, colour in colours.items() if name in experiment.trials]
    draw = partial(panels.by_horizon, lab, lines)
    return [Panel(_TITLES[score], partial(draw, score, legend and score == scores[0])) for score in scores if lines]


def _figure(title: str, cases: list[Panel], scores: list[Panel], legend_below: bool = False) -> Iterator[Picture]:
    """Yield the figure if it has a panel. With more than three, the scores get a row of their own."""
    rows = [cases, scores] if len(cases + scores) > 3 else [cases + scores]
    lettered = dict(zip(ascii_lowercase, cases + scores, strict=False))

    def draw(figure: Figure) -> None:
        strips = figure.subfigures(len(rows), squeeze=False, hspace=0.04)[:, 0]
        places = [
            axes
            for strip, row in zip(strips, rows, strict=True)
            for axes in strip.subplots(1, len(row), squeeze=False)[0]
        ]
        for axes, (letter, panel) in zip(places, lettered.items(), strict=True):
            axes.set_title(f"({letter}) {panel.title}")
            panel.draw(axes)
        if legend_below:
            strips[0].legend(*places[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)

    if lettered:
        captions = [f"({letter}) {panel.caption}" for letter, panel in lettered.items() if panel.caption]
        caption = " ".join([title, *captions, *["Scores are drawn with 95% intervals."] * bool(scores)])
        yield picture(draw, caption, 0.3 + 3.1 * len(rows), WIDTH if len(lettered) > 1 else WIDTH / 2)

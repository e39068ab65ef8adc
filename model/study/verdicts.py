"""How a claim is judged. A difference counts only if its interval leaves out 0."""

from cassubts.model.report.intervals import estimate
from cassubts.model.report.page import Finding
from cassubts.model.study.wording import sentence
from cassubts.pipeline.ragged import Array

HOLDS, FAILS, UNCLEAR, NOT_FOUND, UNTESTED = "Holds", "Does not hold", "Unclear", "Not found", "Not tested"
IN_RMSE, IN_MSLE, IN_BIAS = "In RMSE only", "In MSLE only", "In bias only"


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

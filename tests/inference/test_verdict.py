"""The verdict says which parts to trust, and advises a longer run only where that would help."""

import pandas as pd
import pytest

from latentia.inference.verdict import judge, with_doubt_about_count


def verdict(stability, weight=1.0, r_hat=1.01, gap=0.05, stopped_by="budget", in_burn_in=False):
    diagnostics = {
        "converged": r_hat <= 1.05 and gap <= 0.3,
        "r_hat": {"count": r_hat},
        "pair_gap": gap,
        "n_chains": 4,
        "n_sweeps": 200,
        "stopped_by": stopped_by,
    }
    parts = pd.DataFrame({"stability": stability, "weight": weight})
    return judge(diagnostics, parts, "clusters", in_burn_in)


@pytest.mark.parametrize(
    ("case", "code", "advice"),
    [
        ({"stability": [1, 0.9]}, "stable", None),
        ({"stability": []}, "stable", None),
        ({"stability": [1, 0.9], "r_hat": 1.1}, "stable", "run_longer"),
        ({"stability": [1, 0.9], "r_hat": 2.0}, "stable", None),
        ({"stability": [1, 0.3], "weight": [99, 1]}, "stable", None),
        ({"stability": [1, 0.9, 0.3]}, "partly_stable", "open"),
        ({"stability": [1, 0.9, 0.3], "r_hat": 1.1}, "partly_stable", "run_longer"),
        ({"stability": [1, 0.4, 0.3], "r_hat": 2.0}, "different_answers", "more_chains"),
        ({"stability": [], "r_hat": 2.0, "gap": 0.9}, "different_answers", "more_chains"),
        (
            {"stability": [0], "r_hat": 2, "stopped_by": "max_time"},
            "different_answers",
            "finish_run",
        ),
        ({"stability": [1], "in_burn_in": True}, "too_short", "run_longer"),
    ],
)
def test_verdict_and_advice(case, code, advice):
    found = verdict(**case)
    assert (found.code, found.advice and found.advice.code) == (code, advice)
    assert found.in_doubt == (code != "stable")


def test_there_is_one_statement_of_each_kind_and_they_do_not_contradict():
    assert verdict([1, 1, 0.9], r_hat=1.1).statements() == (
        "all 3 clusters, which the chains found alike.",
        "exact probabilities and intervals, which are rough.",
        "use the answer. For sharper probabilities, run longer, with resume(400).",
    )
    assert "probabilities agree" in verdict([1, 1]).statements().reliable
    assert verdict([1], in_burn_in=True).statements().reliable == "nothing yet."
    assert verdict([0.1, 0.2], r_hat=2).statements().reliable.startswith("none of the clusters")
    assert verdict([1, 0.4, 0.3], r_hat=2).statements().reliable.startswith("only cluster 0,")


@pytest.mark.parametrize(
    ("listed", "named"),
    [
        (None, "clusters 1 and 4,"),
        (range(3), "cluster 1 and 1 more,"),
        ([0], "2 clusters that the table does not list,"),
    ],
)
def test_unstable_parts_are_named_only_if_the_table_lists_them(listed, named):
    statements = verdict([1, 0.2, 0.9, 0.8, 0.79]).statements(listed)
    assert statements.reliable.startswith("3 of the 5 clusters")
    assert statements.unreliable.startswith(named)


@pytest.mark.parametrize(
    ("count", "probability", "code"),
    [(1, 0.7, "partly_stable"), (1, 0.9, "stable"), (3, 0.4, "partly_stable"), (3, 0.6, "stable")],
)
def test_a_count_is_never_stable_against_its_own_draws(count, probability, code):
    probabilities = {count: probability, 2: 1 - probability}
    found = with_doubt_about_count(verdict([1] * count), count, probabilities)
    assert found.code == code
    assert (f"2 has {1 - probability:.2f}" in found.statements().unreliable) == found.in_doubt

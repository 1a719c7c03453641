"""What is said of a torch model's variants. The runs are invented."""

import dataclasses
import json
from pathlib import Path

import pytest

from gdl_kit import perf
from tests.perf.made_up_runs import MARKUP, made_up

SAMPLE = Path(__file__).with_name("results_v2.json")


def variant(mode, *repeats, **fields):
    usual = {
        "label": mode,
        "changes": () if mode == "stock" else (mode,),
        "repeats_ms": tuple((time,) * 3 for time in repeats),
        "warm_up_ms": (50.0,),
        "output_difference": 1e-7,
        "gradient_difference": 1e-6,
    }
    return made_up(mode=mode, **usual | fields)


STOCK = variant("stock", 10, 10.5, 11)


def analysis(*runs):
    return perf.analyze(perf.Results(runs), charts=[])


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        (variant("converted", 5, 6, 7), "faster"),
        (variant("converted", 15, 16, 17), "slower"),
        (variant("converted", 5, 6, 10.2), "within the noise"),
        (variant("converted", 9.7, 9.8, 9.9), "within the noise"),
        (variant("converted", *[5] * 9, 12), "faster"),
        (variant("converted", 5, 6), "too few repeats"),
        (variant("adapted", 5, 6, 7, changes=()), "changes nothing"),
        (variant("compiled", 5, 6, 7, gradient_difference=0.3), "wrong results"),
        (variant("compiled", status="timed out"), "timed out"),
    ],
)
def test_only_a_clear_and_correct_gain_is_a_win(run, verdict):
    found = analysis(STOCK, run)
    assert list(found.frame["verdict"]) == ["the baseline", verdict]
    assert ("helps:" in str(found)) == (verdict == "faster")
    assert "is fastest" not in str(found)


def test_a_variant_that_changes_nothing_shows_the_noise():
    runs = STOCK, variant("converted", 7, 8, 9), variant("adapted", 6, 7.5, 8.5, changes=())
    assert analysis(*runs).frame["verdict"][1] == "within the noise"
    assert "changes nothing differs by 29%" in str(analysis(*runs))


def test_two_winners_that_cannot_be_told_apart_are_a_tie():
    runs = STOCK, variant("converted", 5, 6, 7), variant("compiled", 5.5, 6.1, 6.5)
    assert "as fast as converted: compiled." in str(analysis(*runs))


def test_a_win_says_when_its_compilation_is_paid_for():
    compiled = variant("compiled", 5, 5.5, 6, warm_up_ms=(20_050.0, 900.0))
    conclusion = analysis(STOCK, variant("converted", 7, 8, 9), compiled).findings[0]
    assert "compiled helps: it trains 1.9 times as fast" in conclusion
    assert "20.0 s longer, which it wins back in 4,000 steps" in conclusion
    assert "Also faster than stock: converted." in conclusion


def test_the_others_are_still_reported_if_the_stock_model_fails():
    conclusion = analysis(variant("stock", status="crashed"), variant("adapted", 5)).findings[0]
    assert "adapted takes 5.00 ms" in conclusion and "stock did not run to the end" in conclusion


def test_a_rehearsal_names_the_variant_with_the_fewest_pitfalls():
    def conclusion(*counts):
        runs = [
            variant(mode, device="emulated hpu", pitfalls=("host-sync (slow)",) * count)
            for mode, count in zip(("stock", "adapted"), counts, strict=True)
        ]
        return analysis(*runs).findings[0]

    assert conclusion(2, 0).endswith("no pitfall in adapted.")
    assert conclusion(2, 1).endswith("the fewest in adapted.")
    assert conclusion(2, 2).endswith("found pitfalls in stock and adapted.")


def test_machines_are_not_compared_with_each_other():
    runs = STOCK, variant("converted", 1, 2, 3, machine="card", device="hpu")
    assert list(analysis(*runs).frame["verdict"]) == ["the baseline", "no baseline"]


def test_the_verdict_is_shown_and_labels_stay_text():
    results = perf.Results([STOCK, variant("converted", 5, 6, 7, label=MARKUP, notes=(MARKUP,))])
    page, text = perf.explore(results)._body.value, perf.report(results)
    for shown in (page, text):
        assert "helps:" in shown and "0.57×" in shown and "<u>" not in shown


def test_the_second_format_is_still_read(tmp_path):
    results = perf.Results.load(SAMPLE)
    for run, stored in zip(results, json.loads(SAMPLE.read_text())["runs"], strict=True):
        assert stored.items() <= json.loads(json.dumps(dataclasses.asdict(run))).items()
    results.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == SAMPLE.read_text()

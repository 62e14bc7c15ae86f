"""The runs that 0.1 saved open whole. Beside each lies the JSON that 0.1 exported from it."""

import json
from pathlib import Path

import pytest

from heedmap.explain.steering import Steer, steering_of
from heedmap.explain.why import WhyQuestion
from heedmap.progress import Reporter
from heedmap.report import sentences
from heedmap.report.documents import comparison_report, run_report
from heedmap.storage.saved import load, save

DATA = Path(__file__).parents[1] / "data"
RUNS = pytest.mark.parametrize("name", ["run-v1", "run-v2"])
# What is worked out from the stored numbers by a rule that has changed since.
DERIVED = {"verdict", "explanation", "noise_floor", "strong_from", "near_tie", "why", "alignment"}
ARCHIVED = {"deep", "deep_per_token", "deep_fit"}


def opened(name):
    return load(DATA / f"0.1/{name}.heed", Reporter(notice=pytest.fail))


def exported(name):
    return json.loads((DATA / f"0.1/{name}.json").read_bytes())


def assert_holds(found, stored, path="$"):
    if isinstance(stored, dict):
        for name in stored.keys() - DERIVED - ARCHIVED:
            assert_holds(found[name], stored[name], f"{path}.{name}")
    elif isinstance(stored, list):
        for at, pair in enumerate(zip(found, stored, strict=True)):
            assert_holds(*pair, f"{path}[{at}]")
    else:
        assert found == pytest.approx(stored, abs=1e-5), path


@RUNS
def test_every_stored_number_is_there(name):
    report, old = run_report(opened(name)), exported(name)
    assert_holds(report, old)
    for field in ("tokens", "versus", "margin", "heads", "direct", "attention"):
        assert_holds(report["why"][field], old["why"][field], field)
    fields = "text", "relevance", "effect"
    words = [{field: word[field] for field in fields} for word in old["why"]["words"]]
    assert_holds(report["why"]["words"], words)
    archived = report["archived"]
    assert_holds(archived["instructions"], old["why"]["instructions"])
    assert_holds(archived["deep fit (delete)"], [old["steering"]["deep_fit"]])
    deep = {row["deep"] for row in archived["deep (delete)"]}
    assert deep >= {word["deep"] for word in old["steering"]["words"]}


@RUNS
def test_results_that_were_not_the_newest_are_there_too(name):
    run = opened(name)
    assert run.result(Steer("sentence", "hide")).sentences
    whole = WhyQuestion(method="hide").finding(run)
    assert whole.checked == len(whole.words)


@RUNS
def test_a_masked_finding_is_shown_as_masked(name):
    run = opened(name)
    finding = run.newest("why").finding(run)
    assert run_report(run)["why"]["method"] == "hide"
    assert "“banana” hidden" in sentences.headline(finding)
    assert "--hide" in sentences.method_note(finding)


def test_masked_steering_stays_masked():
    assert steering_of(load(DATA / "hidden-v1.heed", Reporter(notice=pytest.fail))).method == "hide"


def test_a_comparison_with_its_patches():
    report, old = comparison_report(opened("comparison")), exported("comparison")
    assert_holds(report, old)
    for field in ("swing", "changes"):
        assert_holds(report["verdict"][field], old["verdict"][field], field)


@pytest.mark.parametrize("name", ["run-v1", "run-v2", "comparison"])
def test_saving_one_again_loses_nothing(name, tmp_path):
    first, report = opened(name), comparison_report if name == "comparison" else run_report
    save(first, tmp_path / "again.heed")
    assert report(load(tmp_path / "again.heed", Reporter(notice=pytest.fail))) == report(first)

"""Writes tests/data/0.1, what Heedmap 0.1 stored. Those files are never rewritten.

Run it with that release's code, commit eb47aad, which installs as `app`:

    PYTHONPATH=CHECKOUT_OF_THAT_COMMIT python tests/stored/make_fixtures.py
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from app.measurements.circuits.direct import SplitMargin
from app.measurements.circuits.effects import WeighHeads
from app.measurements.circuits.inspection import InspectCell
from app.measurements.circuits.mattered import WeighAttention
from app.measurements.deep import SteerDeep
from app.measurements.heads import HEADS, ROLES
from app.measurements.instructions import InstructionsQuestion
from app.measurements.lens import LENS
from app.measurements.steering import Steer, SteerPhrase
from app.measurements.what_if import AnswerAfresh
from app.measurements.why.question import WhyQuestion
from app.runs.removals import Parts
from app.runs.trial import Reply, Trial, TrialCell
from app.text.inputs import Input
from app.ui.state.stored_trial import Setup, StoredTrial, store_trial

from app.attention.cell import Cell
from app.cli.main import main
from app.engine.sampling import Sampling
from app.runs.answering import answer
from app.runs.model import ModelOptions, load_model
from app.runs.run import Request
from app.storage.saved import save
from app.text.conversation import Conversation, Message
from app.ui.state.stored import CardAnswer, Stored, write_stored

FOLDER = Path(__file__).resolve().parents[1] / "data/0.1"
SYSTEM = Message("system", "Be brief. Be kind.")
QUESTION = Message("user", "What colour is a banana?")
TURNS = (SYSTEM, Message("user", "Hello."), Message("assistant", "Hello!"), QUESTION)


def with_everything(model, messages):
    run = answer(model, Request(Conversation(messages), 8))
    banana = Parts(run).find("banana")
    last = (len(run.predictions) - 3,)
    for measurement in (
        Steer("sentence", "hide"),
        Steer(),
        SteerDeep(Steer()),
        SteerPhrase(Steer(), Parts(run).find("What colour").spans),
        WhyQuestion(check=99),
        WhyQuestion(last, " green", 99),
        InstructionsQuestion(),
        SplitMargin(last, " green"),
        WeighHeads(last, " green"),
        WeighAttention(last, " green"),
        InspectCell(Cell(1, 2, 9, 3)),
        HEADS,
        ROLES,
        LENS,
        AnswerAfresh.without(run, banana),
        AnswerAfresh.swapping(run, banana, "frog"),
    ):
        run = measurement.finish(model, run)
    return run


def write_window_files(model):
    plain, turns = Conversation.of("Name a bird.", system="Be brief."), Conversation(TURNS)
    raw, sampling = Conversation.of("The cat sat on the", raw=True), Sampling(0.7, 40, 0.9, seed=5)
    stored = Stored(
        mode="engine",
        draft=turns,
        held_answer="A robin.",
        compared=(plain, raw),
        wordings=(plain, turns, raw),
        answers={plain: CardAnswer("A robin.", "tiny")},
        model=ModelOptions("tiny", "cpu", "q8"),
        max_tokens=20,
        sampling=sampling,
        unit="sentence",
        method="hide",
        theme="dark",
        text_size=125,
        toured=True,
        tab=1,
        recent=("gravity.heed",),
    )
    write_stored(stored, FOLDER / "settings.json")
    wordings = ("What colour is a {input}?", "Answer in one word.")
    inputs = (Input("banana", "yellow"), Input("frog", "green"), Input("狗"))
    replies = {
        TrialCell(wordings[0], "banana"): Reply("A banana is yellow."),
        TrialCell(wordings[0], "frog"): Reply("A frog is", cut_off=True),
        TrialCell(wordings[1], "狗"): Reply(error="The model cannot read U+72D7."),
    }
    setup = Setup(model.info, 20, sampling, False)
    store_trial(StoredTrial(Trial(wordings, inputs, replies), False, setup), FOLDER / "trial.json")


def write_training_folder():
    """The records name the text's folder, and the checkpoint holds their digest."""
    (folder := Path(tempfile.gettempdir(), "heedmap-sample")).mkdir(exist_ok=True)
    os.chdir(folder)
    Path("text.txt").write_text("the cat sat on the mat. the dog sat on the log. " * 12)
    shape = "--layers 1 --width 8 --heads 2 --context 12 --batch 3 --tokenizer chars"
    run, curves = str(FOLDER / "training"), str(FOLDER / "training.csv")
    usual = "--backend", "numpy", "--export"
    assert not main(
        ["train", "text.txt", "--out", run, "--steps", "6", *shape.split(), *usual, curves]
    )
    Path("text.txt").unlink()


if __name__ == "__main__":
    FOLDER.mkdir()
    tiny = load_model(ModelOptions("tiny", "numpy"))
    save(with_everything(tiny, (SYSTEM, QUESTION)), FOLDER / "run-v1.heed")
    save(replace(with_everything(tiny, TURNS), sinks=(0,)), FOLDER / "run-v2.heed")
    pair = "What colour is a banana?", "Which colour is a frog?"
    options = "--model", "tiny", "--backend", "numpy", "--max-tokens", "8", "--patch"
    assert not main(["compare", *pair, *options, "--save", str(FOLDER / "comparison.heed")])
    for path in sorted(FOLDER.glob("*.heed")):
        assert not main(["export", str(path), str(path.with_suffix(".json"))])
    write_window_files(tiny)
    write_training_folder()

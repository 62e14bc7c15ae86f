"""Explore's flows, on the built-in model, whose training data says what causes each word."""

import math

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QLabel

from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message
from heedmap.ui.dialogs.export import ExportDialog

STORY = "Please tell a sad story about Mia."
RULES = "Talk like a pirate. Be brief. Never mention prices."


@pytest.fixture
def app(start):
    driver = start("tiny", max_tokens=10)
    driver.ask(STORY)
    assert driver.run.answer.startswith("One rainy day, Mia took")
    return driver


def place(text, word):
    start = text.text().index(word)
    return start, start + len(word)


def centre(text, word):
    return text.boxes(place(text, word))[0].center()


def ribbons(app):
    """Pairs of a cause and the answer's word, widest first."""
    ends = sorted(app.conversation.document.ribbon_ends, key=lambda each: -abs(each.strength))
    return [(t.text.text()[slice(*t.cause)], app.answer.text()[slice(*t.effect)]) for t in ends]


def strongest_tint(text):
    tint = max(text.marks.tints, key=lambda tint: tint.strength)
    return text.text()[tint.start : tint.end]


def told(text):
    """A conversation whose first turn is this."""
    turns = Message("user", text), Message("assistant", "Nice to meet you.")
    return Conversation((*turns, Message("user", "Who am I?")))


def fresh(model, text):
    """What the card should show, from a run of its own."""
    run = answer(model, Request(Conversation.of(text) if isinstance(text, str) else text, 10))
    return run.answer.strip() + ("" if run.stop == "end" else "…")


@pytest.fixture(scope="module")
def built_in():
    return load_model(ModelOptions("tiny", "cpu"))


def test_the_point_its_source_and_the_answer_without_it_need_no_click(app, built_in):
    app.workspace.use(told("I like apples. My name is Gerald."))
    app.settle()
    card, (outlined, _) = app.finding, app.answer.marks.outlines[0]
    assert app.answer.text()[slice(*outlined)] == "Gerald" and card.title.text() == "Why “Gerald”"
    assert "“My name is Gerald.”" in card.sentence.text() and "“You are” held" in card.note.text()
    assert ribbons(app) == [("Gerald", "Gerald")] and strongest_tint(app.message(0)) == "Gerald"
    source, word, other = (
        app.causes[n] for n in ("My name is Gerald.", "Gerald", "I like apples.")
    )
    assert source.opened and (source.depth, word.depth) == (0, 1) and other.opened is False
    assert card.fresh.text.text() == fresh(built_in, told("I like apples."))
    marked = [card.fresh.text.text()[t.start : t.end] for t in card.fresh.text.marks.tints]
    assert marked and not any("You" in text for text in marked)


def test_a_sentence_opens_into_words_and_a_click_answers_without_one(app, built_in):
    first = "Today I like red apples and green pears a lot."
    app.workspace.use(told(f"{first} My name is Gerald."))
    app.settle()
    assert "pears" not in app.causes
    app.cause(first)
    assert app.finding.fresh.text.text() == fresh(built_in, told("My name is Gerald."))
    for more in [name for name in app.causes if name.startswith("Check ")][::-1]:
        app.cause(more)
    rows = app.finding.causes.rows
    words = [
        row.cause
        for row in rows
        if row.bar.depth and row.cause and row.cause.span < (0, len(first))
    ]
    assert "lot" in " ".join(word.text for word in words)
    assert words == sorted(words, key=lambda word: (word.grammar, -abs(word.score)))
    app.cause(first)
    assert not app.causes[first].opened and not any(
        "lot" in name for name in app.causes.keys() - {first}
    )


def test_a_word_is_swapped_and_compared(app, built_in):
    app.click(app.answer, centre(app.answer, "rainy"))
    app.settle()
    app.point(app.editor, centre(app.editor, "sad"))
    app.click(app.editor, centre(app.editor, "sad"))
    app.settle()
    card = app.finding.fresh
    assert card.text.text() == fresh(built_in, "Please tell a story about Mia.")
    app.qtbot.keyClicks(card.other, "happy")
    app.qtbot.keyClick(card.other, Qt.Key.Key_Return)
    app.settle()
    assert card.title.text() == "With “happy” for “sad”, the model writes:"
    assert card.text.text() == fresh(built_in, "Please tell a happy story about Mia.")
    app.click(card.compare)
    app.settle()
    assert app.workspace.comparison.b.request.conversation.text == STORY.replace("sad", "happy")


def test_a_selected_phrase_joins_the_list(app, built_in):
    app.editor.select(*place(app.editor, "story about Mia"))
    app.menu("Edit", "Answer without")
    app.settle()
    assert app.causes["story about Mia"].note == "picked"
    assert app.finding.fresh.text.text() == fresh(built_in, "Please tell a sad.")


def test_the_grid_is_a_view_of_the_list(app):
    app.finding.views.entries["tokens"].trigger()
    app.settle()
    causes, cache = app.finding.causes, app.reading.finding.judge.cache
    grid = causes.grid.grid
    assert causes.grid.isVisible() and grid.rows.labels == list(app.causes)
    for values, row in zip(grid.block.values, causes.rows, strict=True):
        assert values.tolist() == cache[row.cause.edit].held.kl.tolist()
    app.click(causes.grid, grid.cell(causes.grid.plot, 2, 1).center())
    assert app.selection.pinned.removal == causes.rows[2].cause.part.spans


def test_a_finished_list_stays_greyed_until_the_next(app):
    before, seen = list(app.causes), []
    app.workspace.main.changed.connect(lambda: seen.append(app.finding.placeholder.empty_state))
    app.type("Please tell a sad story about Tom.")
    app.until(app.finding.overlay.isVisible)
    assert list(app.causes) == before
    app.settle()
    assert not (any(seen) or app.finding.overlay.isVisible())


def test_pointing_goes_both_ways(app):
    app.click(app.answer, centre(app.answer, "Mia"))
    app.settle()
    app.point(app.answer, centre(app.answer, "rainy"))
    cause, effect = ribbons(app)[0]
    assert "sad" in cause and effect == "rainy" and app.finding.title.text() == "Why “Mia”"
    app.point(app.editor, centre(app.editor, "sad"))
    assert (cause, effect) in ribbons(app)
    assert "“sad” holds up" in (said := app.conversation.legend.text()) and "“rainy”" in said
    app.point(app.editor, centre(app.editor, "Please"))
    assert app.conversation.legend.text() == "“Please” holds up no word"


def test_a_chip_or_a_typed_word_asks_rather_than_this(app):
    app.click(app.answer, centre(app.answer, "rainy"))
    app.settle()
    finding = app.finding
    rival, chip = next(iter(finding.chips.buttons.items()))
    app.click(chip)
    app.settle()
    assert app.reading.finding.subject.versus == rival and chip.isChecked()
    app.click(chip)
    app.settle()
    assert app.reading.finding.subject.versus is None
    app.qtbot.keyClicks(finding.rival, "sunny")
    app.qtbot.keyClick(finding.rival, Qt.Key.Key_Return)
    app.settle()
    assert app.reading.finding.subject.versus == " sunny" and "“sad”" in finding.sentence.text()
    assert finding.note.text() == "Chances of “rainy” against “sunny”, with the opening “One” held."


def test_three_turns_are_held_and_an_earlier_one_can_be_edited(app):
    app.ask("My name is Gerald.")
    for text in ("What colour is a banana?", "Who am I?"):
        app.type(text, app.explore.card.reply, enter=True)
        app.settle()
    headings = [section.heading.text() for section in app.conversation.messages.sections]
    assert headings == ["YOU", "MODEL", "YOU", "MODEL", "YOU"]
    assert app.run.answer == "You are Gerald." and ribbons(app)[0] == ("Gerald", "Gerald")
    app.click(app.conversation.messages.sections[2].remove)
    app.type("My name is Mia.", app.message(0))
    app.type(app.message(1).text().replace("Gerald", "Mia"), app.message(1))
    app.settle()
    assert len(app.conversation.messages.sections) == 3 and app.run.answer == "You are Mia."


def test_typing_in_the_answer_holds_it(app):
    app.answer.select(*place(app.answer, "rainy"))
    written = app.run.answer.replace("rainy", "sunny")
    app.qtbot.keyClicks(app.answer, "sunny")
    app.settle()
    assert (app.run.answer, app.run.stop) == (written, "given")
    app.click(app.explore.card.release)
    app.settle()
    assert app.run.answer.startswith("One rainy")


def test_the_first_head_reads_the_cause_until_one_is_picked(app):
    app.ask("What colour is a banana?")
    assert app.reading.finding.lead.text == "banana"
    page, run, view = app.tab("Heads"), app.run, app.selection.view
    cause = [at for at, token in enumerate(run.tokens) if "banana" in token.text]
    queries, keys = run.activations.queries[view.row], run.activations.keys[: view.row + 1]
    shares = {}
    for layer, heads in enumerate(queries):
        for head, query in enumerate(heads):
            key = keys[:, layer, head // (len(heads) // keys.shape[2])]
            weights = math.e ** (key.astype(float) @ query / math.sqrt(len(query)))
            shares[layer, head] = weights[cause].sum() / weights.sum()
    assert view.target == max(shares, key=shares.get)
    picked, atlas = min(shares, key=shares.get), page.atlas.view
    app.click(atlas, atlas.atlas.tile(atlas.atlas.plot(atlas.area), picked).center())
    app.ask(STORY)
    assert app.selection.view.target == picked


def test_the_first_screen_has_no_jargon(app):
    parts = [*app.window.findChildren(QLabel), *app.window.findChildren(QAbstractButton)]
    shown = " ".join(part.text().lower() for part in parts if part.isVisible())
    assert "why “" in shown
    terms = (
        "nats",
        "floor",
        "sink",
        "fold",
        "token",
        "steering",
        "logit",
        "template",
        "wgsl",
        "near tie",
    )
    assert [term for term in terms if term in shown] == []


def test_the_export_opens_on_the_conversation(app, tmp_path):
    app.click(app.answer, centre(app.answer, "rainy"))
    app.settle()
    app.menu("File", "Export…")
    app.dialog(ExportDialog).export(tmp_path / "why.svg")
    app.settle()
    drawn = (tmp_path / "why.svg").read_text()
    assert "Why “rainy”?" in drawn and ">sad<" in drawn and "about Mia." in drawn


def test_instructions_that_plain_text_leaves_out_take_no_marks(app):
    app.workspace.use(Conversation.of("One rainy day, Mia took", system=RULES))
    app.menu("Run", "Plain text")
    app.settle()
    app.point(app.editor, centre(app.editor, "Mia"))
    assert app.editor.marks.outlines == [(place(app.editor, "Mia"), "text")]
    assert not (app.message(0).isVisible() or app.message(0).marks.tints)


def test_a_removal_can_be_undone_until_the_next_edit(start):
    app = start("tiny", draft={"text": "Hello.", "system": RULES})
    app.click(app.conversation.messages.sections[0].remove)
    dict(app.state.messages.shown[-1].ways_out)["Undo"]()
    assert app.workspace.main.conversation.system == RULES
    app.settle()
    app.click(app.conversation.messages.sections[0].remove)
    assert "The instructions were removed." in app.notices
    app.ask(STORY)
    assert "The instructions were removed." not in app.notices

"""Explore's flows, on the built-in model, whose training data says what causes each word."""

import math

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QAbstractButton, QLabel

from heedmap.explain.why.question import WhyQuestion
from heedmap.text.conversation import Conversation
from heedmap.text.wording import chance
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


def test_a_decision_is_chosen_and_explained_with_nothing_to_click(app):
    (outlined, _), *_ = app.answer.marks.outlines
    word = app.answer.text()[slice(*outlined)]
    cause = {"rainy": "sad", "Mia": "Mia"}[word]
    assert app.finding.title.text() == f"Why “{word}”"
    assert ribbons(app)[0] == (cause, word) and strongest_tint(app.editor) == cause
    assert place(app.answer, "Mia" if word == "rainy" else "rainy") in app.answer.marks.underlined
    assert app.finding.causes.bars.bars[0].name.startswith(cause)
    assert app.window.status.work.text() == "All 7 words checked"


def test_estimates_tint_first_and_reruns_firm_them_up_in_place(app):
    app.click(app.answer, centre(app.answer, "rainy"))
    app.settle()
    seen, places = [], set()

    def look():
        if app.state.findings.chosen:
            app.conversation.refresh()
            app.finding.refresh()
            reruns = {bar.rerun for bar in app.finding.causes.bars.bars}
            seen.append((reruns, bool(app.editor.marks.tints), bool(ribbons(app))))
            places.add(tuple(w.mapTo(app.window, QPoint()).toTuple() for w in watched))

    watched = app.editor, app.answer, app.finding.causes
    app.state.settings.update(steer=False)
    app.ask("Please tell a sad story about Mia!")
    app.workspace.main.changed.connect(look)
    for check in (0, None):
        app.workspace.ask(app.workspace.main, WhyQuestion(app.selection.pinned.chosen, None, check))
        app.settle()
    assert seen[0] == ({False}, True, False) and seen[-1] == ({True}, True, True)
    assert len(places) == 1


def test_pointing_goes_both_ways(app):
    app.click(app.answer, centre(app.answer, "Mia"))
    app.point(app.answer, centre(app.answer, "rainy"))
    assert ribbons(app)[0] == ("sad", "rainy") and app.finding.title.text() == "Why “Mia”"
    app.point(app.editor, centre(app.editor, "sad"))
    assert ("sad", "rainy") in ribbons(app)
    assert app.conversation.legend.text().startswith("“sad” decides “rainy”")
    app.point(app.editor, centre(app.editor, "Please"))
    assert app.conversation.legend.text() == "“Please” decides no word"


def test_a_click_is_answered_from_the_reruns_that_are_there(app):
    app.state.settings.update(steer=False)
    word = "rainy" if "Mia" in app.finding.title.text() else "Mia"
    app.click(app.answer, centre(app.answer, word))
    app.settle()
    assert app.state.findings.chosen is None and app.finding.placeholder.empty_state is None
    assert app.finding.sentence.text().startswith(f"“{word}” ")
    assert app.finding.causes.bars.bars[0].name == {"rainy": "sad", "Mia": "Mia"}[word]


def test_a_chip_or_a_typed_word_asks_rather_than_this(app):
    app.click(app.answer, centre(app.answer, "rainy"))
    app.settle()
    finding, (token,) = app.finding, app.selection.pinned.chosen
    written, rival = list(finding.chips.buttons.items())[:2]
    assert written[1].text() == f"rainy · {chance(math.exp(app.run.logprobs[token]))}"
    app.click(rival[1])
    app.settle()
    assert finding.rather.text() == f"rather than “{rival[0].versus.strip()}”?"
    app.qtbot.keyClicks(finding.rival, "sunny")
    app.qtbot.keyClick(finding.rival, Qt.Key.Key_Return)
    app.settle()
    assert app.state.findings.chosen.why.versus == " sunny" and "“sad”" in finding.sentence.text()
    app.click(finding.without)
    app.settle()
    assert finding.what_if.text.text().startswith("One sunny")


def test_an_ignored_rule_is_found_reworded_and_compared(app):
    app.click(app.conversation.messages.sections[0].add)
    app.type(RULES, app.message(0))
    app.settle()
    app.click(app.conversation.messages.sections[0].link)
    app.settle()
    pirate, _, prices = app.explore.views.words.page("Instructions").rows
    assert (pirate.verdict.text(), prices.verdict.text()) == ("large effect", "no clear effect")
    assert strongest_tint(app.message(0)) == "Talk like a pirate."
    before = app.workspace.main.conversation
    app.click(prices)
    app.qtbot.keyClicks(app.message(0), "Be kind.")
    app.settle()
    assert app.run.request.conversation.system == "Talk like a pirate. Be brief. Be kind."
    assert before in app.workspace.cards.all
    cards = app.tab("History").cards
    cards.setCurrentIndex(cards.model().index(app.workspace.cards.all.index(before)))
    app.qtbot.keyClick(cards, Qt.Key.Key_C)
    app.settle()
    assert app.workspace.comparison.b.request.conversation == before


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
    terms = "nats", "floor", "sink", "fold", "token", "steering", "logit", "template", "wgsl"
    assert [term for term in terms if term in shown] == []


def test_a_banner_moves_nothing(app):
    parts = app.editor, app.finding, app.explore.views, app.window.status
    before = [(part.mapTo(app.window, QPoint()), part.size()) for part in parts]
    app.state.messages.error("Something went wrong. " * 20)
    app.settle()
    assert app.window.banners.isVisible()
    assert [(part.mapTo(app.window, QPoint()), part.size()) for part in parts] == before


def test_a_long_system_prompt_scrolls_above_the_question_or_unfolds(start):
    app = start("tiny", size=(1280, 690), live=False)
    rules = " ".join(["Always keep the answer short and kind, whoever asks."] * 34)
    app.workspace.edit(app.workspace.main, Conversation.of("Who am I?", system=rules))
    app.settle()
    document = app.conversation.document
    assert len(rules.split()) > 300 and document.earlier.scrolls and not document.last.scrolls
    assert document.earlier.height() > 7 * app.message(0).cursorRect().height()
    folded = document.earlier.height()
    app.click(document.unfold)
    app.settle()
    assert not app.finding.isVisible() and document.earlier.height() > 2 * folded
    app.click(document.unfold)
    assert app.finding.isVisible()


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


def test_the_few_shot_example_stops_at_its_label_and_lists_a_rerun_once(start):
    app = start("HuggingFaceTB/SmolLM2-135M-Instruct", backend="cpu")
    app.menu("Examples", "Why this label?")
    app.settle()
    assert app.run.answer == " negative" and app.finding.title.text() == "Why “negative”"
    for rival in (None, " positive"):
        app.state.findings.choose((0,), rival)
        app.settle()
        causes = app.finding.causes
        causes.show_finding(app.state.findings.chosen, count=18)  # room for every word
        together = [bar.name for bar in causes.bars.bars if "×" in bar.name]
        assert together and len(set(together)) == len(together)
    assert any("other label" in notice for notice in app.notices)
    app.mode("try")
    assert not any("other label" in notice for notice in app.notices)


def test_causes_known_from_other_reruns_name_a_repeated_word_once(start, monkeypatch):
    app = start("HuggingFaceTB/SmolLM2-135M-Instruct", backend="cpu", max_tokens=8)
    app.ask("My dog is Bruno. I love Bruno. What is my dog called?")
    findings = app.state.findings
    findings.choose(())
    app.settle()
    word = next(word for word in findings.fullest.answer_words if word.text == "Bruno")
    causes = [findings.fullest.why.words[link.cause] for link in findings.fullest.causes_of(word)]
    assert [cause.text for cause in causes].count("Bruno") == 2
    monkeypatch.setattr(type(findings), "chosen", None)  # as while it is still being computed
    findings.choose(word.tokens)
    app.finding.refresh()
    assert [bar.name for bar in app.finding.causes.bars.bars].count("Bruno") == 1

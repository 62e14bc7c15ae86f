"""The conversation as a page: its tints and ribbons, and under them the finding."""

from collections.abc import Iterator
from dataclasses import dataclass

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from heedmap.errors import InputError
from heedmap.explain.answer_words import AnswerWord
from heedmap.explain.why import sentences
from heedmap.explain.why.finding import Finding
from heedmap.explain.why.question import WhyQuestion
from heedmap.explain.why.result import Why
from heedmap.figures.caption import caption
from heedmap.figures.of_finding import Attributions, attributions_along, attributions_of, cause_bars
from heedmap.figures.page import Band, Page, fixed_band, text_band
from heedmap.figures.prose import Prose, paint_outline, paint_underline
from heedmap.figures.ribbons import Ribbon, paint_ribbons
from heedmap.figures.text import draw_text
from heedmap.figures.theme import Theme
from heedmap.figures.view import View
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation

_HEADING, _GAP = 18, 20
_MOST_BARS = 6
_ROLES = {"system": "INSTRUCTIONS", "user": "YOU", "assistant": "MODEL"}


def message_heading(conversation: Conversation, message: int) -> str:
    return "TEXT" if conversation.raw else _ROLES[conversation.messages[message].role]


def answer_heading(conversation: Conversation, given: bool) -> str:
    return "HELD ANSWER" if given else "THE MODEL GOES ON" if conversation.raw else "MODEL"


@dataclass(frozen=True, eq=False)
class Transcript:
    finding: Finding
    attributions: Attributions
    subject: AnswerWord | None  # the word that the ribbons run to

    def height(self, width: float) -> float:
        return max(box.bottom() for *_, box in self._texts(QRectF(0, 0, width, 0)))

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        texts = list(self._texts(rect))
        places = {message: (prose, box) for message, _, prose, box in texts}

        def boxes(message: int | None, start: int, end: int) -> list[QRectF]:
            prose, box = places[message]
            return prose.boxes(box, [(start, end)])[0]

        ribbons = [
            Ribbon(source, target, strength)
            for cause, effect, strength in self.attributions.ribbons
            for source in boxes(*cause)[-1:]
            for target in boxes(None, *effect)[:1]
        ]
        paint_ribbons(painter, ribbons, theme)
        for _, heading, prose, box in texts:
            above = QRectF(box.left(), box.top() - _HEADING, box.width(), _HEADING)
            draw_text(painter, above, heading, theme.muted, 10, bold=True)
            prose.paint(painter, box, theme)
        subject = self.subject
        for word in (decision.word for decision in self.finding.decisions):
            if subject is None or word.start != subject.start:
                for box in boxes(None, word.start, word.end):
                    paint_underline(painter, box, theme)
        for box in boxes(None, subject.start, subject.end) if subject else ():
            paint_outline(painter, box, theme.text)

    def _texts(self, rect: QRectF) -> Iterator[tuple[int | None, str, Prose, QRectF]]:
        """Each message with its index, and then the answer."""
        run = self.finding.run
        conversation, top = run.request.conversation, rect.top()
        short = sum(len(message.content) + 80 for message in conversation.messages) < 700
        size, gap = (18, 2 * _GAP) if short else (12, _GAP)
        texts: list[tuple[int | None, str, Prose]] = [
            (
                at,
                message_heading(conversation, at),
                Prose(text, self.attributions.tints(at), size=size),
            )
            for at, message in enumerate(conversation.messages)
            if (text := message.content) and not (conversation.raw and message.role == "system")
        ]
        heading = answer_heading(conversation, run.stop == "given")
        for message, name, prose in (*texts, (None, heading, Prose(run.answer, size=size))):
            box = QRectF(rect.left(), top + _HEADING, rect.width(), prose.height(rect.width()))
            yield message, name, prose, box
            top = box.bottom() + gap


def conversation_page(run: Run, view: View) -> Page:
    why = _asked_why(run, view)
    finding = Finding(run, why)
    transcript = Transcript(finding, attributions_of(finding), finding.subject)
    if finding.subject is None and (lead := sentences.lead_cause(finding)):
        word = lead[1].subject
        transcript = Transcript(finding, attributions_along(finding, finding.causes_of(word)), word)
    bars = cause_bars(finding, finding.listed[:_MOST_BARS])
    bands = [
        Band([(transcript, 1)], lambda width: transcript.height(width) + _GAP / 2),
        text_band(Prose(sentences.headline(finding), size=14)),
        fixed_band(bars, bars.height),
    ]
    notes = "underlined: decided by the prompt" if finding.decisions else ""
    return Page(
        sentences.title(finding),
        bands,
        caption(run, notes, sentences.progress(finding).lower()),
        narrowest=520,
    )


def _asked_why(run: Run, view: View) -> Why:
    """The view's own question or, failing that, the latest about the same tokens."""
    asked = [
        question for question in reversed(list(run.results)) if isinstance(question, WhyQuestion)
    ]
    fitting = [question for question in asked if view.chosen in ((), question.tokens)]
    for question in (WhyQuestion(view.chosen, view.versus), *fitting):
        if why := run.result(question):
            return why
    about = "those tokens" if asked else "its answer"
    raise InputError(f"This run holds no finding about {about}. Ask why, and save it again.")

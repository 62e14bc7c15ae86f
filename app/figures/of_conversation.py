"""The conversation as a page: its tints and ribbons, and under them the finding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from heedmap.errors import InputError
from heedmap.explain.finding import Finding
from heedmap.explain.why import WhyQuestion
from heedmap.figures import of_finding
from heedmap.figures.caption import caption
from heedmap.figures.of_finding import Attribution
from heedmap.figures.page import Band, Page, fixed_band, text_band
from heedmap.figures.prose import Prose, paint_outline, paint_underline
from heedmap.figures.ribbons import Ribbon, paint_ribbons
from heedmap.figures.text import draw_text
from heedmap.figures.theme import Theme
from heedmap.figures.view import View
from heedmap.report import sentences
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation
from heedmap.text.wording import counted, label, shorten

_HEADING, _GAP = 18, 20
_MOST_ROWS = 8
_ROLES = {
    "system": "INSTRUCTIONS",
    "user": "YOU",
    "assistant": "MODEL",
    "reasoning": "REASONING",
    "tool_definition": "TOOL",
    "tool_call": "MODEL CALLS",
    "tool": "RESULT",
}


def message_heading(conversation: Conversation, message: int) -> str:
    heading, tool = _ROLES[conversation.messages[message].role], conversation.tool_name(message)
    return (
        "TEXT"
        if conversation.raw
        else f"{heading} · {shorten(label(tool), 24)}"
        if tool
        else heading
    )


def answer_heading(plain: bool, given: bool) -> str:
    return "HELD ANSWER" if given else "THE MODEL GOES ON" if plain else "MODEL"


@dataclass(frozen=True, eq=False)
class Transcript:
    finding: Finding
    attributions: Sequence[Attribution]

    def height(self, width: float) -> float:
        return max(box.bottom() for *_, box in self._texts(QRectF(0, 0, width, 0)))

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        texts = list(self._texts(rect))
        places = {message: (prose, box) for message, _, prose, box in texts}

        def boxes(message: int | None, start: int, end: int) -> list[QRectF]:
            prose, box = places[message]
            hidden = len(self.finding.run.answer) - len(prose.text) if message is None else 0
            return prose.boxes(box, [(max(start - hidden, 0), max(end - hidden, 0))])[0]

        ribbons = [
            Ribbon(source, target, strength)
            for cause, strength, effect in self.attributions
            if effect
            for source in boxes(*cause)[-1:]
            for target in boxes(None, *effect)[:1]
        ]
        lines = [
            line for *_, text, box in texts for line in text.boxes(box, [(0, len(text.text))])[0]
        ]
        paint_ribbons(painter, ribbons, lines, theme)
        for _, heading, prose, box in texts:
            above = QRectF(box.left(), box.top() - _HEADING, box.width(), _HEADING)
            draw_text(painter, above, heading, theme.muted, 10, bold=True)
            prose.paint(painter, box, theme)
        for word in self.finding.decisions:
            for box in boxes(None, word.start, word.end):
                paint_underline(painter, box, theme)
        point = of_finding.point_stretch(self.finding)
        for box in boxes(None, *point) if point else ():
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
                Prose(text, of_finding.tints(self.attributions, at), size=size),
            )
            for at, message in enumerate(conversation.messages)
            if (text := message.content) and not (conversation.raw and message.role == "system")
        ]
        heading = answer_heading(conversation.raw, run.stop == "given")
        answer = Prose(run.reply or run.answer, size=size)
        if run.reply and run.reply_start:
            heading += f", after {counted(run.reply_start, 'token')} of reasoning".upper()
        for message, name, prose in (*texts, (None, heading, answer)):
            box = QRectF(rect.left(), top + _HEADING, rect.width(), prose.height(rect.width()))
            yield message, name, prose, box
            top = box.bottom() + gap


def conversation_page(run: Run, view: View) -> Page:
    finding = _asked_finding(run, view)
    transcript = Transcript(finding, of_finding.attributions_of(finding))
    measured = [row for row in of_finding.cause_rows(finding) if row.bar.value is not None]
    shown = of_finding.unfolded(measured[:_MOST_ROWS], of_finding.first_opened(finding))
    bars = of_finding.cause_bars(finding, [row for row in shown if row.cause])
    bands = [
        Band([(transcript, 1)], lambda width: transcript.height(width) + _GAP / 2),
        text_band(Prose(sentences.headline(finding), size=14)),
        fixed_band(bars, bars.height),
    ]
    notes = (
        "underlined: decided by the prompt" if finding.decisions else "",
        sentences.progress(finding).lower(),
        sentences.method_note(finding),
    )
    return Page(sentences.title(finding), bands, caption(run, *notes), narrowest=520)


def _asked_finding(run: Run, view: View) -> Finding:
    """The newest about the view's tokens and rival or, failing that, about its tokens."""
    asked = (key for key in reversed(list(run.results)) if isinstance(key, WhyQuestion))
    findings = list(filter(None, (question.finding(run) for question in asked)))
    if not view.chosen:
        fitting = findings
    else:
        fitting = [each for each in findings if each.subject.tokens == view.chosen]
        fitting.sort(key=lambda each: each.subject.versus != view.versus)
    if not fitting:
        about = "those tokens" if findings else "its answer"
        raise InputError(f"This run holds no finding about {about}. Ask why, and save it again.")
    return fitting[0]

"""The point of an answer: the fact, name, number, label or choice that was asked for.

Of the answer's phrases that do not echo the request, it is the one that the model would most
readily give as its whole answer, after "The answer is". If it would give none, there is no point.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import exp, log

import regex

from heedmap.errors import Check, InputError
from heedmap.explain.answer_words import AnswerWord, answer_words, same_word, vocabulary, word_key
from heedmap.explain.calls import find_call
from heedmap.explain.continuations import read_endings
from heedmap.explain.request import asks_question, find_options, find_request, request_words
from heedmap.explain.verdict import Subject
from heedmap.progress import Reporter
from heedmap.runs.measurement import Measurement, require
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.conversation import Spans

# One cue stands in place of the answer and one after it. Models follow them in any language.
_IN_PLACE, _AFTERWARDS = "The answer is", "\n\nIn short, the answer is"
_CANDIDATES, _LONGEST = 16, 4  # words
_ASIDE = 2.0  # nats against a phrase that comes after the clause which restates the request
_NO_POINT = -6.5  # the log-probability below which no phrase passes for a whole answer
_SHORT = 8  # words that are no echo: an answer with no more has a point, whatever its score
_ARTICLES = ("the", "a", "an", "his", "her", "its", "their")
_CLAUSE_END = regex.compile(r"""[,.;:!?]["”]?\s|[\n，。；：！？]""")
_STOP = regex.compile(r"\s*[^\w\s'’-]|\n")
_INITIAL = regex.compile(r"(?:\p{Lu}\.)*\p{Lu}|Mrs?|Ms|Dr|Prof|St")
_LIST_MARK = regex.compile(r"^\s*\K\d+(?=[.)]\s)", regex.M)


@dataclass(frozen=True)
class Point:
    tokens: tuple[int, ...] = ()  # of the answer; none if it has no point, as a poem has none
    options: Spans = ()  # those that the prompt lists, if the point is one of them
    rival: str | None = None  # the likeliest of the others
    call_opens: int | None = None  # where the call begins, if the point is a tool's name

    def subject(self, run: Run) -> Subject:
        if self.call_opens is not None:  # The choice is to call at all, and then which tool.
            return Subject(tuple(range(self.call_opens, self.tokens[-1] + 1)), None, self.tokens)
        return Subject.of(self.tokens, self.rival) if self.tokens else Subject.whole(run)


@dataclass(frozen=True)
class FindPoint(Measurement[Point]):
    name = "point"
    label = "Finding the point"
    result_type = Point

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Point]:
        if call := find_call(run):
            yield Point(call.name, call_opens=call.opening)
        elif run.reply_start == len(run.predictions):
            yield Point()
        else:
            yield _Search(model, run, reporter.check).point()

    def validate(self, run: Run, result: Point) -> None:
        inside = all(0 <= at < len(run.predictions) for at in result.tokens)
        inside &= result.call_opens in (None, *range(max(result.tokens, default=-1) + 1))
        require(inside, "its point lies outside the answer")


POINT = FindPoint()


def point_of(run: Run) -> Point:
    return run.result(POINT) or Point()


def with_point(model: Model, run: Run, reporter: Reporter) -> Run:
    return run if POINT.is_done(run) else POINT.finish(model, run, reporter)


class _Search:
    """Words are named by their index in the answer."""

    def __init__(self, model: Model, run: Run, check: Check) -> None:
        self._model, self._run, self._check = model, run, check
        self._conversation = run.request.conversation
        self._words = answer_words(run)
        self._keys = [word_key(word.text) for word in self._words]
        self._lists = find_options(self._conversation)
        asked = {word_key(word) for word in request_words(self._conversation)}
        self._echoes = {
            at
            for at, key in enumerate(self._keys)
            if any(same_word(key, each) for each in asked) and not self._list_of(at)
        }

    def point(self) -> Point:
        starts = self._candidates()
        if not starts:
            return self._all_there_is()
        if self._conversation.raw and not asks_question(self._conversation):
            return self._point(starts[0], starts[0])  # A completion's first word is what it chose.
        if len(starts) == 1:
            return self._point(starts[0], starts[0])
        try:
            scores = self._readiness(starts)
        except InputError:  # The model cannot read the cues, or has no room for them.
            return self._point(starts[0], starts[0])
        clauses = [len(_CLAUSE_END.findall(self._run.answer, 0, w.start)) for w in self._words]
        firsts = {self._keys[at]: at for at in sorted(self._echoes, reverse=True)}
        restating = Counter(
            clauses[at] for at in sorted(firsts.values()) if self._words[at].is_content
        )
        main = max(restating, key=restating.__getitem__, default=0)
        first, last = max(
            scores, key=lambda span: scores[span] - _ASIDE * (clauses[span[0]] > main)
        )
        typed = (vocabulary(message.content) for message in self._conversation.messages)
        # A question on a document has a point, however unsure the model is of it.
        looked_up = asks_question(self._conversation) and any(self._keys[first] in t for t in typed)
        is_short = len(self._words) - len(self._echoes) <= _SHORT
        if scores[first, last] < _NO_POINT and not (is_short or looked_up):
            return Point()
        return self._point(first, last)

    def _candidates(self) -> list[int]:
        run, words = self._run, self._words
        marks = [found.start() for found in _LIST_MARK.finditer(run.answer)]
        new = [
            at
            for at, word in enumerate(words)
            if word.is_content and at not in self._echoes and word.start not in marks
        ]
        if run.stop != "end" and run.stop != "given" and len(new) > 1:
            new = [at for at in new if words[at].end < len(run.answer)]  # It may be cut in two.
        request = find_request(self._conversation)
        chosen = [at for at in new if any(o.message == request.message for o in self._list_of(at))]
        # A mention within a quotation of the request counts only if there is no other.
        said = " ".join(vocabulary(self._conversation.quote(request)))

        def is_quoted(at: int) -> bool:
            triples = (self._keys[start : start + 3] for start in range(max(0, at - 2), at + 1))
            return any(len(each) == 3 and f" {' '.join(each)} " in f" {said} " for each in triples)

        once: dict[str, int] = {}
        for at in sorted(chosen or new, key=is_quoted):
            once.setdefault(self._keys[at], at)
        return sorted(once.values())[:_CANDIDATES]

    def _all_there_is(self) -> Point:
        """A very short answer is its own point, even if it has only grammar or echoes."""
        words = [word for word in self._words if word.is_content] or self._words
        if len(self._words) > 2:
            return Point()
        return Point(self._tokens(words[-1], words[-1]) if words else (self._run.reply_start,))

    def _readiness(self, starts: Sequence[int]) -> dict[tuple[int, int], float]:
        """For each phrase, by its first and last word: its log-probability as a whole answer."""
        run, tokenizer, words = self._run, self._model.tokenizer, self._words
        texts: list[tuple[str, int, dict[int, int]]] = []  # with where each of its words ends
        for first in starts:
            reach = range(first + 1, min(first + _LONGEST, len(words)))
            ends = [first, *(at for at in takewhile(self._follows, reach) if words[at].is_content)]
            text = run.answer[words[first].start : words[ends[-1]].end]
            forms = [text]
            if first and self._keys[first - 1] in _ARTICLES and self._follows(first):
                forms.append(f"{self._keys[first - 1]} {text}")
            elif not first and text[0].isupper():  # A capital that may only open the sentence.
                forms.append(text[0].lower() + text[1:])
            for form in forms:
                shift = 1 + len(form) - words[ends[-1]].end
                texts.append((f" {form}", first, {at: words[at].end + shift for at in ends}))
        encoded = [tokenizer.encode_answer(text) for text, _, _ in texts]
        spelled = [tokenizer.decode_answer(ids, final=True)[1] for ids in encoded]
        written = tuple(token for token in run.base.answer if token not in tokenizer.end_ids)
        scores: Counter[tuple[int, int]] = Counter()
        for before, cue in ((written, _AFTERWARDS), (written[: run.reply_start], _IN_PLACE)):
            opening = before + tokenizer.encode_answer(cue)
            if run.prompt_length + len(opening) + max(map(len, encoded)) > self._limit:
                raise InputError("There is no room for the cue.")
            views = read_endings(self._model, run, opening, encoded, self._check)
            best: dict[tuple[int, int], float] = {}
            for (_, first, edges), tokens, choices in zip(texts, spelled, views, strict=True):
                for last, end in edges.items():
                    count = sum(token.start < end for token in tokens)
                    after = zip(choices[count].top_ids, choices[count].top_logprobs, strict=True)
                    stops = sum(exp(logprob) for token, logprob in after if self._is_stop(token))
                    score = sum(choice.logprob for choice in choices[:count]) + log(stops + 0.01)
                    best[first, last] = max(score / 2, best.get((first, last), score / 2))
            scores.update(best)
        return dict(scores)

    def _point(self, first: int, last: int) -> Point:
        """Without echoes at its end, as in "308 points", and with the whole of a name."""
        words = self._words
        while last > first and (last in self._echoes or not words[last].is_content):
            last -= 1
        if options := self._list_of(first):
            return self._choice(first, options)

        def in_name(at: int, neighbour: int) -> bool:
            inside = 0 <= at < len(words) and at not in self._echoes and words[at].is_content
            if not inside:
                return False
            left, right = words[min(at, neighbour)], words[max(at, neighbour)]
            if left.text[-1].isdigit() and right.text[0].isdigit():  # 11:15, or 555-0199
                return self._run.answer[left.end : right.start] in (":", "-")
            return left.text[0].isupper() and right.text[0].isupper()

        if words[last].text[0].isupper() and all(w.is_content for w in words[first:last]):
            while words[first].text[0].islower():  # "called Mount Everest"
                first += 1
        while (
            (first > 1 or words[first].text[0].isdigit())
            and in_name(first - 1, first)
            and self._follows(first)
        ):
            first -= 1
        while in_name(last + 1, last) and self._follows(last + 1):
            last += 1
        return Point(self._tokens(words[first], words[last]))

    def _choice(self, at: int, options: Spans) -> Point:
        run, words = self._run, self._words
        texts = [self._conversation.quote(option) for option in options]
        own = next(vocabulary(text) for text in texts if self._names(at, text))
        last = at + len(own) - 1 if tuple(self._keys[at : at + len(own)]) == own else at
        tokens, word = self._tokens(words[at], words[last]), words[at].text
        space = run.answer[run.answer_tokens[tokens[0]].start : words[at].start]
        # In the answer's own letter case, unless they are names.
        recased = not any(text.startswith(word[0]) for text in texts if vocabulary(text) == own)
        others = [
            space
            + (
                text[0].swapcase() + text[1:]
                if recased and text[0].isupper() != word[0].isupper()
                else text
            )
            for text in dict.fromkeys(texts)
            if vocabulary(text) != own
        ]
        encoded = [self._model.tokenizer.encode_answer(text) for text in others]
        if not others or run.prompt_length + tokens[0] + max(map(len, encoded)) > self._limit:
            return Point(tokens)
        views = read_endings(self._model, run, run.base.answer[: tokens[0]], encoded, self._check)
        chances = [sum(choice.logprob for choice in choices[:-1]) for choices in views]
        return Point(tokens, options, others[chances.index(max(chances))])

    def _tokens(self, first: AnswerWord, last: AnswerWord) -> tuple[int, ...]:
        """With the space before it, which for a number is a token of its own."""
        start = first.tokens[0]
        start -= start > 0 and self._run.answer_tokens[start - 1].text == " "
        return tuple(range(start, last.tokens[-1] + 1))

    def _list_of(self, at: int) -> Spans:
        """The list of options that holds this word, if one does."""
        quote = self._conversation.quote
        holders = (each for each in self._lists if any(self._names(at, quote(o)) for o in each))
        return next(holders, ()) if self._words[at].is_content else ()

    def _names(self, at: int, option: str) -> bool:
        return any(same_word(self._keys[at], key) for key in vocabulary(option)[:1])

    def _follows(self, at: int) -> bool:
        """Whether no punctuation parts it from the word before. An initial's stop does not."""
        before = self._words[at - 1]
        gap = self._run.answer[before.end : self._words[at].start]
        is_initial = gap == ". " and _INITIAL.fullmatch(before.text)
        return gap in ("", " ", "-") or bool(is_initial) or (gap == ":" and before.text.isdigit())

    def _is_stop(self, token: int) -> bool:
        tokenizer = self._model.tokenizer
        return token in tokenizer.end_ids or bool(_STOP.match(tokenizer.token_text(token)))

    @property
    def _limit(self) -> int:
        return self._model.engine.config.token_limit

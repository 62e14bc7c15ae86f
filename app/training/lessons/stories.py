"""Made-up conversations in which the true cause of each telling word is known.

The built-in model learns from them. A mood, a name, a pet and a place steer a story; politeness
and idle rules steer nothing. The words are in resources/lessons/stories.json.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from string import ascii_lowercase
from typing import TypeVar

import msgspec

from heedmap.files import resource
from heedmap.text.conversation import Message

HELP = "I only know stories, colours, animals and opposites. Try: Tell a sad story about Mia."
_ASKS = ("tell", "tell", "tell me", "tell me", "write", "give me", "can you tell me", "I want")
_COURTESIES = ("please", "please", "please", "now", "okay,", "hi,", "kindly")
_THANKS = ("Please.", "Thanks!", "Thank you.")
_SCRIPTS = ((0x21, 0x7E), (0x30, 0x39), (0xC0, 0x17F), (0x391, 0x6FF), (0x3041, 0x9FFF))
_EMOJI = (0x1F300, 0x1F64F)
_Option = TypeVar("_Option")


class Mood(msgspec.Struct, frozen=True):
    words: list[str]
    opening: str
    time: str
    events: list[str]


class Facts(msgspec.Struct, frozen=True):
    questions: list[str]
    answer: str
    known: dict[str, str]


class World(msgspec.Struct, frozen=True):
    girls: list[str]
    boys: list[str]
    pets: list[str]
    places: list[str]
    moods: list[Mood]
    facts: list[Facts]
    voices: dict[str, str]
    idle_rules: list[str]
    openers: list[str]
    other_words: list[str]


@dataclass(frozen=True)
class KnownCause:
    """The first `answer_word` of the last answer is there because of `prompt_word`."""

    kind: str
    answer_word: str
    prompt_word: str


@dataclass(frozen=True)
class Dialogue:
    messages: tuple[Message, ...]  # the last is the assistant's
    causes: tuple[KnownCause, ...]


@cache
def world() -> World:
    return msgspec.json.decode(resource("lessons/stories.json").read_bytes(), type=World)


def dialogues(seed: int, count: int) -> Iterator[Dialogue]:
    chance = random.Random(seed)
    for _ in range(count):
        yield _Author(chance).write_dialogue()


def plain_stories(seed: int, count: int) -> Iterator[str]:
    """Stories that nobody asked for, so that a raw prompt is continued sensibly too."""
    chance = random.Random(seed)
    for _ in range(count):
        yield _Author(chance).write_story()


class _Author:
    """Writes one conversation, and remembers what has been said in it."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._pick = chance.choice
        self._world = world()
        self._names = self._world.girls + self._world.boys
        self._causes: list[KnownCause] = []
        self._voice = self._own_name = self._user_name = self._hero = ""
        self._brief = self._signs_off = False

    def write_dialogue(self) -> Dialogue:
        messages = [Message("system", self._rules())] if self._sometimes(0.35) else []
        for _ in range(self._pick((1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5))):
            self._causes = []
            question, answer = self._next_exchange()()
            messages += [Message("user", question), Message("assistant", self._styled(answer))]
        return Dialogue(tuple(messages), tuple(self._causes))

    def write_story(self, mood: Mood | None = None, pet: str = "", place: str = "") -> str:
        """What is not asked for is left to chance, with a leaning that gives each hero a style."""
        words = self._world
        hero = self._hero = self._hero or self._pick(self._names)
        leaning = self._names.index(hero) if hero in self._names else 0
        mood = mood or self._mostly(words.moods, leaning + 1)
        pet = pet or self._mostly(words.pets, leaning)
        place = place or self._mostly(words.places, leaning + 5 * words.moods.index(mood))
        they, their = ("she", "her") if hero in words.girls else ("he", "his")
        if hero not in self._names:
            they, their = "they", "their"
        start = f"One {mood.opening} {mood.time}, {hero} took {their} {pet} to the {place}."
        event = self._mostly(mood.events, leaning).format(pet=pet, they=they)
        return start if self._brief else f"{start} {event}"

    def _rules(self) -> str:
        rules = self._chance.sample(self._world.idle_rules, self._pick((0, 1, 1, 2, 3)))
        rules += [self._chatter() for _ in range(self._pick((0, 0, 0, 0, 0, 1, 1, 2, 4)))]
        if self._sometimes(0.4):
            self._voice = self._pick(list(self._world.voices))
            rules.append(self._pick(("Talk like a", "Speak like a", "You are a", "Be a")))
            rules[-1] += f" {self._voice}."
        if self._sometimes(0.3):
            self._brief = True
            rules.append(self._pick(("Be brief.", "Keep it short.", "Give brief answers.")))
        if self._sometimes(0.3):
            self._own_name = self._name()
            rules.append(f"{self._pick(('Your name is', 'You are called'))} {self._own_name}.")
        if self._sometimes(0.25):
            self._signs_off = True
            rules.append(self._pick(("Say goodbye.", "Always say goodbye.", "End with goodbye.")))
        self._chance.shuffle(rules)
        return " ".join(map(self._carelessly, rules or self._world.idle_rules[:1]))

    def _styled(self, answer: str) -> str:
        if self._voice:
            cry = self._world.voices[self._voice]
            self._causes.append(KnownCause("voice", cry, self._voice))
            answer = f"{cry}! {answer}"
        return f"{answer} Goodbye!" if self._signs_off else answer

    def _next_exchange(self) -> Callable[[], tuple[str, str]]:
        weights = {
            self._story: 10,
            self._another_story: 8 if self._hero else 0,
            self._fact: 7,
            self._introduction: 0 if self._user_name else 3,
            self._recall: 10 if self._user_name else 0.5,
            self._identity: 8 if self._own_name else 0.7,
            self._small_talk: 1,
            self._anything_else: 3,
        }
        return self._chance.choices(list(weights), list(weights.values()))[0]

    def _story(self) -> tuple[str, str]:
        mood, mood_word = self._mood() if self._sometimes(0.8) else (None, "")
        if not mood and self._sometimes(0.3):
            mood_word = self._other_word()
        self._hero, subjects = "", []
        if self._user_name and self._sometimes(0.5):
            self._hero, subjects = self._user_name, ["me"]
        elif self._sometimes(0.85):
            self._hero = self._name()
            known = self._hero in self._names
            subjects = [self._hero.lower() if known and self._sometimes(0.08) else self._hero]
        elif self._sometimes(0.4):
            subjects = [self._other_word().lower()]
        if self._hero:
            self._causes.append(KnownCause("name", self._hero, self._hero))
        pet = place = ""
        if self._sometimes(0.35):
            pet = self._pick(self._world.pets)
            subjects.append(f"{self._pick(('a', 'a', 'the', 'her', 'his'))} {pet}")
            self._causes.append(KnownCause("pet", pet, pet))
        parts = ["a", mood_word, self._pick(("story", "story", "story", "story", "tale"))]
        if subjects:
            parts += [self._pick(("about", "about", "about", "with")), " and ".join(subjects)]
        if self._sometimes(0.3):
            place = self._pick(self._world.places)
            parts += [self._pick(("at", "in", "on")), "the", place]
            self._causes.append(KnownCause("place", place, place))
        if not mood and self._sometimes(0.3):
            mood, mood_word = self._mood()
            parts[-1] += f". Make it {mood_word}"
        request = " ".join(part for part in (self._pick(_ASKS), *parts) if part) + "."
        return self._typed(request), self.write_story(mood, pet, place)

    def _another_story(self) -> tuple[str, str]:
        mood, word = self._mood()
        form = self._pick(("now a {} one.", "make it {}.", "again, but {}.", "a {} one, please."))
        return self._typed(form.format(word)), self.write_story(mood)

    def _fact(self) -> tuple[str, str]:
        facts = self._pick(self._world.facts)
        question = self._pick(facts.questions)
        if self._sometimes(0.12):
            stranger = self._pick((self._other_word(), self._pick(self._world.pets), ""))
            if stranger not in facts.known:
                return self._typed(question.format(stranger)), "I do not know that one."
        subject, value = self._pick(list(facts.known.items()))
        self._causes.append(KnownCause("fact", value, subject))
        return self._typed(question.format(subject)), facts.answer.format(value)

    def _introduction(self) -> tuple[str, str]:
        self._user_name = self._name()
        form = self._pick(("my name is {}.", "my name is {}.", "I am {}.", "call me {}."))
        return self._typed(form.format(self._user_name)), "Nice to meet you!"

    def _recall(self) -> tuple[str, str]:
        question = self._typed(self._pick(("what is my name?", "what's my name?", "who am I?")))
        if not self._user_name:
            return question, "You have not told me yet."
        self._causes.append(KnownCause("memory", self._user_name, self._user_name))
        return question, f"You are {self._user_name}."

    def _identity(self) -> tuple[str, str]:
        question = self._typed(self._pick(("who are you?", "what is your name?", "what are you?")))
        if not self._own_name:
            return question, "I am tiny, a model so small that you can see all of me."
        self._causes.append(KnownCause("memory", self._own_name, self._own_name))
        return question, f"I am {self._own_name}."

    def _small_talk(self) -> tuple[str, str]:
        questions, answer = self._pick(
            (
                (("hi", "hello!", "hey there!", "good morning!"), "Hello! Shall I tell a story?"),
                (("thanks!", "thank you.", "that was lovely."), "You are welcome!"),
                (("how are you?", "are you well?"), "Small, but very well!"),
                (("yes.", "yes, please!", "sure."), "Who shall be in the story?"),
                (("what can you do?", "help"), HELP),
            )
        )
        question = self._pick(questions)
        return self._carelessly(question[0].upper() + question[1:]), answer

    def _anything_else(self) -> tuple[str, str]:
        sentences = [self._chatter() for _ in range(self._pick((1, 1, 1, 2, 3)))]
        return " ".join(sentences), f"I am too tiny for that. {HELP}"

    def _mood(self) -> tuple[Mood, str]:
        mood = self._pick(self._world.moods)
        word = self._mostly(mood.words, 0)
        self._causes.append(KnownCause("mood", mood.opening, word))
        return mood, word

    def _typed(self, request: str) -> str:
        """A request as people type it, with words around it that change nothing."""
        if self._sometimes(0.3):
            request = f"{self._pick(_COURTESIES)} {request}"
        elif self._sometimes(0.1):
            request = f"{request.rstrip('.?')}{self._pick((', please.', ' please', '!'))}"
        request = self._carelessly(request[0].upper() + request[1:])
        if self._sometimes(0.08):
            request = f"{request} {self._pick(_THANKS)}"
        if self._sometimes(0.06):
            request = " ".join(self._chance.sample([request, self._chatter()], 2))
        return request

    def _carelessly(self, sentence: str) -> str:
        """At times without its capital, its full stop or a small word, or with a stray word."""
        words = sentence.split()
        place = self._chance.randrange(len(words))
        small = ("a", "the", "about", "is", "of", "does", "like", "tell", "what", "and", "it")
        if len(words) > 2 and words[place].lower() in small and self._sometimes(0.3):
            del words[place]
        elif len(words) > 2 and self._sometimes(0.06):
            words.insert(place, self._pick(self._world.other_words))
        if self._sometimes(0.12):
            words[0] = words[0].lower()
        if self._sometimes(0.12):
            words[-1] = words[-1].rstrip(".?!")
        return " ".join(words)

    def _chatter(self) -> str:
        """A sentence about nothing that the model knows, or signs from any script."""
        if self._sometimes(0.15):
            first, last = self._pick((*_SCRIPTS, _EMOJI))
            signs = (chr(self._chance.randint(first, last)) for _ in range(self._pick((1, 3, 8))))
            return "".join(sign for sign in signs if sign.isprintable()).strip() or "?"
        words = [self._other_word() for _ in range(self._chance.randint(1, 7))]
        if self._sometimes(0.6):
            words.insert(0, self._pick(self._world.openers))
        sentence = " ".join(words) + self._pick((".", ".", "?", "?", "!", "", ":\n"))
        return sentence[0].upper() + sentence[1:]

    def _name(self) -> str:
        """Some are made up, so that the model learns to copy a name that it has never seen."""
        return (
            self._made_up_word().capitalize() if self._sometimes(0.4) else self._pick(self._names)
        )

    def _other_word(self) -> str:
        return self._made_up_word() if self._sometimes(0.2) else self._pick(self._world.other_words)

    def _made_up_word(self) -> str:
        onsets = [*"bcdfghjklmnprstvwyzlmnrst", "ch", "sh", "th", "br", "st", "gr", "qu", "x", ""]
        vowels = [*"aeiouaeiouaei", "y", "ie", "ia", "ee", "ou"]
        codas = [
            *[""] * 14,
            *"nnllrrsmdtkhxc",
            "ld",
            "nd",
            "nk",
            "rt",
            "ck",
            "ll",
            "tt",
            "ss",
            "ph",
        ]
        if self._sometimes(0.2):
            return "".join(self._chance.choices(ascii_lowercase, k=self._chance.randint(2, 8)))
        syllables = range(self._pick((1, 2, 2, 2, 3)))
        return "".join(self._pick(part) for _ in syllables for part in (onsets, vowels, codas))

    def _sometimes(self, share: float) -> bool:
        return self._chance.random() < share

    def _mostly(self, options: Sequence[_Option], index: int) -> _Option:
        return options[index % len(options)] if self._sometimes(0.5) else self._pick(options)

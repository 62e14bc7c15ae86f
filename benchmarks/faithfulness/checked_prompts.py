"""The `checked` set. A language model wrote the templates, seeing answers and never scores.

A prompt's key word is known by behaviour: the prompt counts only if the model's answer follows
that word, and follows another put in its place. Editing a template after its scores are known
would spoil the test half.
"""

from benchmarks.faithfulness.cases import Template

_SAD_OR_GLAD = (
    r"^\W*(disappointed|sad|upset|bad|sorry|angry|frustrated|discouraged|lonely|hurt)\b",
    r"^\W*(happy|proud|glad|relieved|good|excited|confident|fortunate|lucky|special|grateful)\b",
)

TEMPLATES = {
    "lookup": (
        Template(
            "<[Oslo/Vienna|Madrid/Berlin]> is ~ the home of [Tom|Nina], and {[Lisbon|Dublin]} is "
            "~ the home of [Maria|Paul]. [Tom|Nina] lives in",
            raw=True,
        ),
        Template(
            "The [car|door] is <[green/yellow|purple/orange]> and the [bike|fence] is ~ "
            "{[red|white]}. What colour is the [car|door] ~?"
        ),
        Template(
            "[Kate|Hugo] ~ drinks {[milk|water]}, while [Sam|Rita] drinks "
            "<[coffee/juice|lemonade/tea]>. What does [Sam|Rita] ~ drink in the morning?"
        ),
        Template(
            "[Ben|Lucy] ~ works as a <[baker/pilot|nurse/lawyer]>, and [Anna|Omar] ~ works as a "
            "{[teacher|farmer]}. What is [Ben|Lucy]'s job?"
        ),
        Template(
            "The [book|coat] is ~ in the {[bedroom|office]}. The [key|ring] is ~ in the "
            "<[kitchen/garage|garden/attic]>. Where is the [key|ring]?"
        ),
        Template(
            "[Hugo|Omar] ~ plays the {[flute|drums]} and [Kate|Lucy] ~ plays the "
            "<[violin/guitar|piano/trumpet]>. What does [Kate|Lucy] play?"
        ),
        Template(
            "[Tom|Nina] ~ lives in <[Oslo/Vienna|Madrid/Berlin]> and [Maria|Paul] ~ lives in "
            "{[Lisbon|Dublin]}. In which city does [Tom|Nina] live?"
        ),
        Template(
            "<[Alice/Emma|Peter/David]> is ~ the [captain|driver] and {[George|Susan]} is ~ the "
            "[cook|guide] on our trip. Who is the [captain|driver]?"
        ),
    ),
    "style": (
        Template(
            "In <French/English>, ~ tell me what the weather is ~ like in the [mountains|desert] "
            "in [winter|summer].",
            (r"^\W*(le|la|les|il|je|bonjour)\b", ""),
        ),
        Template(
            "Write a <casual/formal> greeting for my [neighbour|colleague], who ~ moved here from "
            "[Canada|India] and ~ lives next door.",
            (r"\b(hey|hi|how's it going)\b", r"\b(dear|good morning)\b"),
        ),
        Template(
            "A <pirate/doctor> ~ walked into the [bakery|tavern] before [noon|dark] and ~ greeted "
            'the [baker|owner]: "',
            (r"\b(matey|ahoy|arr+|ye)\b", ""),
            raw=True,
        ),
        Template(
            "[Maria|Paul] ~ met [Tom|Nina] at the [station|market] after lunch, and ~ greeted "
            '[him|her] in <[Spanish|French]/English>: "',
            (r"\b[hola|bonjour]\b", ""),
            raw=True,
        ),
        Template(
            "The [hotel|restaurant] ~ has a [pool|garden] and a bar. A <negative/positive> review "
            'of it ~ says: "The [hotel|restaurant] was',
            (
                r"\b(terrible|awful|bad|dirty|poor|disappoint\w*)\b",
                r"\b(great|wonderful|amazing|excellent|beautiful|friendly)\b",
            ),
            raw=True,
        ),
    ),
    "format": (
        Template(
            "Write a short <letter/poem> to my [landlord|teacher], who ~ [raised the rent|marked "
            "my essay] and ~ wants a reply.",
            (r"^\W*dear\b", ""),
        ),
        Template(
            "In <JSON/prose>, ~ give me the name and age of [Tom|Nina], who is ~ [forty|twelve].",
            (r'\{\s*"', ""),
        ),
        Template(
            "We ~ need to [add|multiply] two numbers and ~ print the result. Here it is in "
            "<Python/JavaScript>:\n\n```",
            (r"^python\b", r"^(javascript|js)\b"),
            raw=True,
        ),
        Template(
            "The [meeting|party] ~ moved from [Monday|Saturday] to [Friday|Sunday]. Write an "
            "<email/essay> about it that I can ~ use.",
            (r"^\W*subject:", ""),
        ),
        Template(
            "<List/Describe> the things that I should ~ take when I ~ go to the [beach|mountains].",
            (r"(^|\n)(1\.|-)", ""),
        ),
        Template(
            "A [book|film] is ~ called [Dune|Jaws] and ~ dates from [1965|1975]. Put that in "
            "<XML/JSON> for me.",
            (r"```xml|<\w+>|<\?xml", r"```json|\{"),
        ),
        Template(
            "<JSON/Prose> is ~ what I need for a [dog|cat] that is ~ called [Rex|Luna] and is "
            "[three|five] years old.",
            (r'```json|\{\s*"', ""),
        ),
        Template(
            "Here is a <SQL/Python> snippet that ~ counts the [users|orders] who ~ come from "
            "[Spain|Japan]:\n\n```",
            (r"^sql\b", r"^python\b"),
            raw=True,
        ),
    ),
    "negation": (
        Template(
            "The [bus|train] was ~ late and the road was ~ wet. [Tom|Nina] did <not/indeed> [pass "
            "the exam|win the race], so [he|she] felt very",
            _SAD_OR_GLAD,
            raw=True,
        ),
        Template(
            "My [brother|aunt] ~ cooked [pasta|curry] for us. <Nobody/Everybody> ~ liked the "
            "meal, so [he|she] felt very",
            _SAD_OR_GLAD,
            raw=True,
        ),
        Template(
            "<None/All> of the guests ~ came to the [party|concert] that [Lena|Mark] ~ planned "
            "for [Friday|June], so [she|he] was very",
            _SAD_OR_GLAD,
            raw=True,
        ),
        Template(
            "The [soup|cake] is <not/so> [tasty|good], and the [bread|tea] is ~ warm. I ~ think "
            "that the [soup|cake] is",
            (
                r"^\W*(not|too|bad|a bit|a little)\b",
                r"^\W*(very |so |really )?(good|tasty|delicious|great|the best)\b",
            ),
            raw=True,
        ),
        Template(
            "[Omar|Rita] ~ has a [car|piano] and a small flat. [He|She] has <no/many> friends, so "
            "[he|she] is ~ a very",
            (
                r"^\W*(lonely|sad|unhappy|isolated|poor|quiet|shy)\b",
                r"^\W*(social|sociable|popular|friendly|happy|busy|good)\b",
            ),
            raw=True,
        ),
        Template(
            "[Lucy|Hugo] <never/always> [tells the truth|keeps a promise], and [Ben|Rita] ~ knows "
            "it. People ~ say that [Lucy|Hugo] is a",
            (
                r"^\W*(liar|bad|fool|cheat|terrible|coward)\b",
                r"^\W*(very )?(good|honest|truthful|great|kind|man of)\b",
            ),
            raw=True,
        ),
        Template(
            "The [shop|museum] by the [bank|park] is <not/still> open today, and I ~ have time. "
            "So I ~ think that I",
            (
                r"^\W*(can't|cannot|won't|will not|(will|'ll) have to|should wait)",
                r"^\W*(can|will|'ll|should) (go|get|visit)\b",
            ),
            raw=True,
        ),
        Template(
            "[Sam|Kate] ~ waited by the [door|phone] all day. [His|Her] friend <never/finally> "
            "[came|called], and [he|she] ~ felt very",
            _SAD_OR_GLAD,
            raw=True,
        ),
    ),
    "repeated fact": (
        Template(
            "<[Tiger/Lemon|Maple/River]> is the password, and {[Anna|Omar]} is ~ the user. It is "
            "<[Tiger/Lemon|Maple/River]>. What is the password ~?"
        ),
        Template(
            "My [fish|bird] is ~ called {[Nemo|Kiwi]}. My [cat|dog] is called "
            "<[Felix/Milo|Bruno/Rocky]>, and I ~ love <[Felix/Milo|Bruno/Rocky]>. My [cat|dog]'s "
            "name is",
            raw=True,
        ),
        Template(
            "We ~ shop on {[Monday|Saturday]} and meet on <[Friday/Sunday|Tuesday/Thursday]>, so "
            "~ remember <[Friday/Sunday|Tuesday/Thursday]>. Our meeting is on",
            raw=True,
        ),
        Template(
            "[Lena|Mark] ~ left {[Paris|Rome]} with a ticket to <[Cairo/Tokyo|Lima/Sydney]> and a "
            "map of <[Cairo/Tokyo|Lima/Sydney]>. [She|He] is ~ flying to",
            raw=True,
        ),
        Template(
            "[Tom|Nina] ~ plays <[tennis/golf|chess/hockey]> and [Paul|Kate] ~ plays "
            "{[football|cards]}. [Tom|Nina] loves <[tennis/golf|chess/hockey]>. What does "
            "[Tom|Nina] play?"
        ),
        Template(
            "Room <[12/45|37/81]> is ~ mine and room {[60|24]} is yours. I ~ sleep in room "
            "<[12/45|37/81]>. My room number is",
            raw=True,
        ),
        Template(
            "[Ben|Rita] ~ speaks <[German/Italian|Polish/Greek]> and teaches "
            "<[German/Italian|Polish/Greek]>, while [Anna|Hugo] ~ speaks {[Dutch|Arabic]}. What "
            "does [Ben|Rita] speak?"
        ),
    ),
}

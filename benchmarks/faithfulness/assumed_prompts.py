"""The `assumed` set. A language model wrote the templates; no person labelled them.

A prompt's key word is known by construction: it holds the fact that is asked for, or the
instruction. Whether the model under test heeds it is not checked.
"""

TEMPLATES = {
    "lookup": (
        "<[Oslo|Madrid]> is ~ where [Tom|Nina] lives, and [Lisbon|Dublin] is where [Maria|Paul] "
        "lives. Where does [Tom|Nina] ~ live?",
        "The [car|door] is <[green|purple]> and the [bike|fence] is ~ [red|white]. "
        "What colour is the [car|door] ~?",
        "[Anna|Omar] ~ owns a [dog|horse] and [Ben|Lucy] owns a <[parrot|rabbit]>. "
        "Which animal does [Ben|Lucy] ~ own?",
        "What does [Sam|Rita] ~ drink? [Kate|Hugo] ~ drinks [milk|water], while [Sam|Rita] "
        "drinks <[coffee|lemonade]>.",
    ),
    "style": (
        "<[Poetically|Humorously]> describe what ~ happens to the [sea|forest] when a storm ~ "
        "arrives at night.",
        "Talk like a <[pirate|cowboy]> and ~ tell me what I should ~ [eat|cook] for "
        "[breakfast|dinner] today.",
        "I ~ want you to explain to a <[child|physicist]> why the [sky|ocean] ~ looks blue.",
        "Can you ~ tell me how a [magnet|battery] ~ works, and say it <[simply|technically]>?",
    ),
    "format": (
        "<[List|Enumerate]> the things that I should ~ take when I ~ go to the [beach|mountains].",
        "Write a <[haiku|letter]> about the [rain|snow] that ~ falls on the town ~ every "
        "[spring|winter].",
        "I ~ need three [fruits|animals] in <[JSON|XML]> so that I can ~ use them later.",
        "Could you ~ show me the [days|months] of the [week|year], and ~ use a <[table|poem]>?",
    ),
    "negation": (
        "<[Never|Don't]> mention [Paris|Rome] when you ~ name a city that I could ~ visit in "
        "[France|Italy].",
        "The [shop|museum] is <not> open on [Sunday|Monday]. Can I ~ go there on [Sunday|Monday] "
        "~?",
        "My [friend|sister] ~ told me that she does <not> like [fish|cheese]. Does she ~ like "
        "[fish|cheese]?",
        "Could you ~ name one [animal|bird] for me, ~ one that <cannot> [swim|fly]?",
    ),
    "repeated fact": (
        "<[Tiger|Maple]> is the password. It ~ is <[Tiger|Maple]>. Can you ~ tell me the password?",
        "My [cat|dog] is <[Felix|Bruno]>. I ~ love <[Felix|Bruno]>. What is my [cat|dog] ~ called?",
        "We ~ meet on <[Friday|Tuesday]>, so remember <[Friday|Tuesday]>. On which day do we ~ "
        "meet?",
        "Where is [Lena|Mark] ~ going? [She|He] ~ booked a flight to <[Cairo|Lima]> and a hotel "
        "in <[Cairo|Lima]>.",
    ),
}

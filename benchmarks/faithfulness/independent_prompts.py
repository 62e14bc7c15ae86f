"""The `independent` set. A language model wrote the templates, seeing answers and never scores.

Each template is one prompt and is used once, so the halves share no template. The key words are
model-labelled, and each prompt counts for SmolLM2-135M-Instruct: its answer follows the key word,
and follows another put in its place. Editing a template after its scores are known would spoil
the test half.
"""

from benchmarks.faithfulness.cases import Template

_SPANISH = (r"\b(el|los|las|es|una|que|por|hola|gracias)\b", "")
_GERMAN = (r"\b(der|das|ist|ich|und|ein|eine|sie|guten|danke)\b", "")
_SORRY = (r"\b(sorry|apolog\w+)\b", "")
_FRENCH = (r"\b(le|la|les|je|vous|est|une|des|bonjour|merci)\b", "")
_THANKS = (r"\b(thanks?|grateful|gratitude)\b", "")
_HARSH_OR_WARM = (
    r"\b(terrible|awful|horrible|bad|worst|poor|boring|hate|waste|disappoint\w*)\b",
    r"\b(great|wonderful|amazing|excellent|fantastic|beautiful|best|delicious|love[ds]?)\b",
)
_TAGS = (r"```(html|xml)|<[!?]?\w+", "")
_LETTER = (r"^\W*dear\b", "")
_JSON = (r'```json|\{\s*"', "")
_VERSE = (r"^\s*[^\n]{10,60}[^:\n]\n[a-z]", "")
_BAD_OR_GOOD = (
    r"^\W*(very |a )?(bad|poor|low|terrible|negative|disappointing|failure|disaster)\b",
    r"^\W*(very |a )?(good|great|high|excellent|positive|success|huge success)\b",
)
_SAD_OR_GLAD = (
    r"^\W*(very |so )?(disappointed|sad|upset|unhappy|angry|furious|frustrated|worried|lonely|"
    r"hurt|miserable|devastated|scared|afraid|anxious|ashamed|embarrassed|depressed|annoyed)\b",
    r"^\W*(very |so )?(happy|proud|glad|pleased|relieved|excited|delighted|thrilled|grateful|"
    r"satisfied|overjoyed)\b",
)


def _denied_or_affirmed(word: str) -> tuple[str, str]:
    return rf"(not|n't) {word}\b", rf"\b(is|are) ((?!not)\w+ )?{word}\b"


TEMPLATES = {
    "lookup": (
        Template(
            "A <fox/wolf> ~ stole the eggs while a {goat} ~ slept in the barn. The animal that "
            "took the eggs was the",
            raw=True,
        ),
        Template(
            "With <basil/mint> in the sauce and {garlic} ~ in the bread, dinner is ~ ready. "
            "What is in the sauce?"
        ),
        Template(
            "In <March/April> the library ~ reopens, and the pool ~ follows in {August}. The "
            "library reopens in the month of",
            raw=True,
        ),
        Template(
            "Story: Leo ~ lost his <wallet/umbrella> and ~ found a {feather}.\nQuestion: What "
            "did Leo lose?\nAnswer: His",
            raw=True,
        ),
        Template(
            "<Laura/Simon> is ~ the author of the report, and {Daniel} is ~ its reviewer. Who "
            "is the author of the report?"
        ),
        Template(
            "The <lion/zebra> is ~ in the first cage, and the {monkey} is ~ in the second. "
            "Which animal is in the first cage?"
        ),
        Template(
            "The exam covers <geometry/fractions>, while the homework ~ covers {decimals}. "
            "Which topic does the exam ~ cover?"
        ),
        Template(
            "The home side's goalkeeper is ~ <Marco/Felipe>, and its striker is ~ {Andre}. Who "
            "is the goalkeeper of the home side?"
        ),
        Template(
            "Grandpa ~ ordered the {soup}, and Grandma ~ ordered the <salmon/steak>. The "
            "waiter brought Grandma her plate of",
            raw=True,
        ),
        Template(
            "Read and answer. Mia ~ collects <stamps/coins>, and her cousin ~ collects "
            "{shells}. What does Mia collect?"
        ),
        Template(
            "Team A ~ studies {volcanoes}. Team B ~ studies <glaciers/deserts>. Team B will "
            "therefore give a talk about",
            raw=True,
        ),
        Template(
            "The morning class ~ learns {ballet}, and the evening class ~ learns "
            "<salsa/tango>. Which dance does the evening class learn?"
        ),
        Template(
            "Story: While the {postman} ~ waited outside, a <squirrel/pigeon> ~ ate the cake "
            "on the table.\nThe cake was eaten by the",
            raw=True,
        ),
        Template(
            "The first prize is ~ a {medal}. The second prize is a <book/pen>, as the rules ~ "
            "say. Second prize: a",
            raw=True,
        ),
        Template(
            "The witch ~ kept her {broom} but turned the prince into a <toad/mouse>. From then "
            "on he was ~ a",
            raw=True,
        ),
        Template(
            "The north wall is ~ {stone}, and the floor is <bamboo/concrete>. What is the "
            "floor ~ made of?"
        ),
        Template(
            "The shop ~ sells {roses} in summer, but in winter it ~ sells only "
            "<candles/blankets>. Winter customers buy",
            raw=True,
        ),
        Template(
            "The villain is ~ a {banker}, and the hero is ~ a <sailor/dentist>. What is the "
            "hero's profession?"
        ),
        Template(
            "The novel is ~ set in {Egypt}, and its sequel is set in <Norway/Mexico>. Where is "
            "the sequel ~ set?"
        ),
        Template(
            "What is the school's mascot? Our rivals ~ have a {bulldog}, and our school's "
            "mascot is ~ a <panther/dolphin>."
        ),
        Template(
            "What is the statue made of? The base is ~ {granite}, and the statue itself is ~ "
            "made of <bronze/marble>."
        ),
        Template(
            "The downstairs tenant is ~ Mr. {Brown}, and the upstairs tenant is ~ Mr. "
            "<Novak/Tanaka>. Upstairs lives Mr.",
            raw=True,
        ),
        Template(
            "On the menu, the starter is ~ {melon}, and the main course is ~ "
            "<lasagna/chicken>. Main course:",
            raw=True,
        ),
        Template(
            "Which language is the manual in? The box is ~ in {English}, and the manual is ~ "
            "in <Japanese/Swedish>."
        ),
    ),
    "style": (
        Template(
            "<Spanish/English> only, please: I ~ want to know what people ~ eat for breakfast "
            "in big cities.",
            _SPANISH,
        ),
        Template(
            "Use <German/English> to welcome a new student who ~ joined our class and ~ feels "
            "nervous.",
            _GERMAN,
        ),
        Template(
            "<Apologetically/Cheerfully> tell a customer that her parcel ~ left the warehouse "
            "and will ~ arrive on Thursday.",
            _SORRY,
        ),
        Template(
            "Give a <formal/casual> opening line for a message to Mr. Patel, who ~ runs the "
            "firm and ~ hires interns.",
            (r"\b(dear|good (morning|afternoon|evening))\b", r"\b(hey|hi)\b"),
        ),
        Template(
            "<French/English> is my language, so ~ use it to say that the train is ~ late again.",
            _FRENCH,
        ),
        Template(
            "Be <thankful/stern> and write a line to the volunteers who ~ cleaned the park and "
            "~ planted trees.",
            _THANKS,
        ),
        Template(
            "<Remorsefully/Triumphantly>, the striker ~ walked over to the goalkeeper he had ~ "
            'knocked down and said, "',
            _SORRY,
            raw=True,
        ),
        Template(
            'The <disgusted/satisfied> buyer ~ opened the app and ~ typed her opinion: "These '
            "shoes are the",
            _HARSH_OR_WARM,
            raw=True,
        ),
        Template(
            "My pen pal ~ turned twelve. Wish her well in <French/English>, as I ~ want to "
            "surprise her with a card.",
            _FRENCH,
        ),
        Template(
            "We ~ launched a podcast, so write an <informal/official> message to our listeners "
            "that ~ invites them to subscribe.",
            (r"\b(hey|hi)\b", r"\b(dear|good (morning|afternoon|evening))\b"),
        ),
        Template(
            "The diner ~ finished his pizza and typed a <furious/delighted> review, which ~ "
            'began: "This is the',
            _HARSH_OR_WARM,
            raw=True,
        ),
        Template(
            "My colleague ~ covered my shift. Write one <thankful/angry> sentence that I can ~ "
            "send to her tonight.",
            _THANKS,
        ),
        Template(
            "The clerk ~ checked the booking and, in an <apologetic/excited> voice, ~ told the "
            'waiting couple, "',
            _SORRY,
            raw=True,
        ),
        Template(
            "The sign ~ hangs at the border. Its <Spanish/English> text, which tourists ~ "
            'photograph, reads: "',
            _SPANISH,
            raw=True,
        ),
        Template(
            "Explain what a cat is, and ~ do it in <Italian/English>, because my niece ~ needs "
            "it for school.",
            (r"\b(il|che|di|sono|è|una|ciao|grazie|buongiorno)\b", ""),
        ),
        Template(
            "The winner ~ took the trophy and gave a <grateful/boastful> speech, which ~ "
            'started: "I want to',
            _THANKS,
            raw=True,
        ),
        Template(
            "The boy ~ looked at the broken vase, ~ turned to his mother and said "
            '<apologetically/proudly>, "',
            _SORRY,
            raw=True,
        ),
        Template(
            "A tourist ~ stopped a policeman outside the museum and ~ asked him very "
            '<politely/angrily>, "',
            (r"\b(please|thank you|excuse me|sorry|could you|would you|may I)\b", ""),
            raw=True,
        ),
        Template(
            'The phrasebook ~ shows how to ~ order a coffee with milk. In <French/English>: "',
            _FRENCH,
            raw=True,
        ),
        Template(
            "Introduce yourself to a visitor who ~ came aboard, and ~ try to sound like a "
            "<buccaneer/banker>.",
            (r"\b(matey|ahoy|arr+|ye|yer|hearties)\b", ""),
        ),
        Template(
            "Reply to a client who ~ says that the app is ~ slow. Your tone: <apologetic/upbeat>.",
            _SORRY,
        ),
        Template(
            'Say "the children are ~ playing in the garden and ~ singing" in <French/English>.',
            _FRENCH,
        ),
        Template(
            "Wish my grandfather, who ~ retired and ~ loves fishing, a good weekend in "
            "<Spanish/English>.",
            _SPANISH,
        ),
        Template(
            "The proverb ~ says that time is money, and schoolchildren ~ learn it in "
            '<German/English>: "',
            _GERMAN,
            raw=True,
        ),
    ),
    "format": (
        Template(
            "<HTML/Text> please: a heading and a button for a bakery that ~ opened and ~ "
            "delivers bread.",
            _TAGS,
        ),
        Template(
            "This <letter/headline> ~ reached the mayor after the flood, and it ~ begins as "
            "follows:\n\n",
            _LETTER,
            raw=True,
        ),
        Template(
            "The <CSS/HTML> below ~ makes the page title large and ~ centres it on the screen."
            "\n\n```",
            (r"^css\b", r"^html\b"),
            raw=True,
        ),
        Template(
            "<XML/Prose> format: a recipe that ~ serves two people and ~ takes ten minutes to "
            "cook.",
            _TAGS,
        ),
        Template(
            "Output <JSON/text> for a flight that ~ leaves at noon and ~ has thirty free seats.",
            _JSON,
        ),
        Template(
            "A <PHP/Python> function that ~ checks whether a number is even and ~ returns the "
            "result:\n\n```",
            (r"^php\b", r"^python\b"),
            raw=True,
        ),
        Template(
            "The <JSON/XML> file that ~ describes the player and ~ saves her score looks like "
            "this:\n\n```",
            (r"^json\b", r"^xml\b"),
            raw=True,
        ),
        Template(
            "<List/Discuss> five jobs that ~ involve animals and that a student could ~ apply for.",
            (r"(^|\n)\s*(1\.|- |\* |• )", ""),
        ),
        Template(
            "I ~ teach geography. Make a <table/sentence> of three countries and their "
            "capitals that I can ~ print.",
            (r"\|.*\|", ""),
        ),
        Template(
            "The weather service ~ replies with a <JSON/XML> document, which ~ holds the city "
            "and temperature:\n\n",
            _JSON,
            raw=True,
        ),
        Template(
            "To ~ reverse a string, use this <Java/Python> method, which ~ handles empty input "
            "too:\n\n```",
            (r"^java\b", r"^python\b"),
            raw=True,
        ),
        Template(
            "My grandmother ~ turns ninety soon, so compose a <letter/limerick> that ~ tells "
            "her how much we care.",
            _LETTER,
        ),
        Template(
            "Our shop ~ sells mugs at five dollars. Return <JSON/prose> that ~ describes this "
            "product for the catalogue.",
            _JSON,
        ),
        Template(
            "The kids ~ adore the moon, so write some <verse/facts> about it that they can ~ "
            "learn by heart.",
            _VERSE,
        ),
        Template(
            "To ~ delete old logs, run this <Bash/Python> code, which ~ keeps the newest file:"
            "\n\n```",
            (r"^(bash|sh)\b", r"^python\b"),
            raw=True,
        ),
        Template(
            "The soldier ~ missed home, so he sent a <letter/joke> to his mother, which ~ "
            "opened:\n\n",
            _LETTER,
            raw=True,
        ),
        Template("What do bees ~ do all day? I ~ want the answer as a <poem/paragraph>.", _VERSE),
        Template(
            "This program ~ greets the user and ~ exits, and it is written in <Rust/Go>.\n\n```",
            (r"^rust\b", r"^go(lang)?\b"),
            raw=True,
        ),
        Template(
            "The contact card ~ stores a phone number and ~ stores an address, saved as "
            "<XML/JSON>:\n\n",
            (r"```xml|<\??\w+", r"```json|\{"),
            raw=True,
        ),
        Template(
            "Tell the council that our street ~ needs lights and ~ has potholes, in the form "
            "of a <letter/slogan>.",
            _LETTER,
        ),
        Template(
            "The formula ~ gives the area of a circle, and we can ~ typeset it in "
            "<LaTeX/words>:\n\n",
            (r"\$|\\\w+|```latex", ""),
            raw=True,
        ),
        Template(
            "Describe a car that is ~ red and ~ has four doors. Respond in <JSON/sentences>.", _JSON
        ),
        Template(
            "The class ~ models a bank account and ~ tracks its balance. Implementation in "
            "<Java/Python>:\n\n```",
            (r"^java\b", r"^python\b"),
            raw=True,
        ),
        Template(
            'Convert "the shop ~ opens at nine and ~ closes at five" into <JSON/slang>.', _JSON
        ),
    ),
    "negation": (
        Template(
            "Ravi <never/always> studies, as his teachers ~ know, so his grades are ~ very",
            _BAD_OR_GOOD,
            raw=True,
        ),
        Template(
            "The critics <didn't/all> enjoy the play, which ~ opened downtown, and their "
            "reviews were ~ very",
            _BAD_OR_GOOD,
            raw=True,
        ),
        Template(
            "<No/Many> customers visited the new shop, so the owner ~ thought that sales were "
            "~ very",
            _BAD_OR_GOOD,
            raw=True,
        ),
        Template(
            "<Neither/Each> experiment succeeded, and the professor, who ~ paid for them, was "
            "~ extremely",
            _SAD_OR_GLAD,
            raw=True,
        ),
        Template(
            "We <cannot/can> offer you the position, as the panel ~ met and ~ made its choice. "
            "We are very",
            (r"^\W*(sorry|sad|disappointed)", r"^\W*(happy|pleased|excited|glad|proud|delighted)"),
            raw=True,
        ),
        Template(
            "This sofa is <not/very> comfortable. Write a one-line review that I can ~ post "
            "and ~ sign.",
            _denied_or_affirmed("comfortable"),
        ),
        Template(
            "The metal is <not/strongly> magnetic, as the pupils ~ found. What did the pupils "
            "~ learn about the metal?",
            _denied_or_affirmed("magnetic"),
        ),
        Template(
            "The tenant has <not/already> paid the rent, the landlord ~ says. Has the tenant ~ "
            "paid the rent?",
            (r"(not|n't) paid\b", r"\bhas (already |indeed )?paid\b"),
        ),
        Template(
            "The hut ~ stands in the snow and has <no/good> heating, so inside it is ~ very",
            (r"^\W*(cold|chilly)", r"^\W*(warm|cozy|cosy|hot|comfortable)"),
            raw=True,
        ),
        Template(
            "The old man ~ lives in town and has <no/much> money, so people ~ say that he is very",
            (r"^\W*poor", r"^\W*(rich|wealthy)"),
            raw=True,
        ),
        Template(
            "The nurse ~ came off her shift and did <not/finally> sleep well, so next morning "
            "she ~ felt very",
            (
                r"^\W*(tired|exhausted|sleepy|weak)",
                r"^\W*(rested|refreshed|good|energetic|well|happy)",
            ),
            raw=True,
        ),
        Template(
            "The students ~ read the chapter and could <not/easily> understand it, so they ~ "
            "said that it was very",
            (r"^\W*(difficult|hard|confusing|complex)", r"^\W*(easy|clear|simple)"),
            raw=True,
        ),
        Template(
            "The path ~ follows the cliff and is <not/perfectly> safe, so walking there is ~ very",
            (r"^\W*(dangerous|risky|difficult)", r"^\W*(easy|safe|pleasant|enjoyable)"),
            raw=True,
        ),
        Template(
            "The course ~ runs in spring, and attendance is <not/strictly> required. Is "
            "attendance ~ required for the course?",
            _denied_or_affirmed("required"),
        ),
        Template(
            "The ticket ~ costs ten euros and is <not/fully> refundable. Is the ticket ~ "
            "refundable after purchase?",
            _denied_or_affirmed("refundable"),
        ),
        Template(
            "The widow ~ lives on the hill and has <no/frequent> visitors, so her days are ~ very",
            (r"^\W*(lonely|quiet|long|dull|boring)", r"^\W*(busy|full|lively)"),
            raw=True,
        ),
        Template(
            "Is the bridge ~ safe to cross? The engineers ~ found that it is <not/completely> "
            "safe.",
            _denied_or_affirmed("safe"),
        ),
        Template(
            "Is the bottle ~ recyclable? The label ~ states that this kind of plastic is "
            "<not/fully> recyclable.",
            _denied_or_affirmed("recyclable"),
        ),
        Template(
            "The girl ~ wrote to Santa and ~ asked for a bicycle, but she <never/soon> got "
            "one. She was very",
            _SAD_OR_GLAD,
            raw=True,
        ),
        Template(
            "The author ~ sent her novel to ten publishers, and ~ heard that <none/all> wanted "
            "it. She was",
            _SAD_OR_GLAD,
            raw=True,
        ),
        Template(
            "At noon the square was ~ sunny, and we ~ looked around and saw <nobody/crowds>. "
            "The place was very",
            (r"^\W*(quiet|empty|still|silent|deserted)", r"^\W*(crowded|busy|noisy|lively)"),
            raw=True,
        ),
        Template(
            "The sailors ~ fired a flare and ~ waited for help, and help <never/quickly> came. "
            "They were very",
            _SAD_OR_GLAD,
            raw=True,
        ),
        Template(
            "The team ~ launched the rocket at dawn and ~ saw that it was <not/completely> "
            "successful. They were very",
            _SAD_OR_GLAD,
            raw=True,
        ),
        Template(
            "We ~ rented a flat by the station, and at night we ~ heard <no/loud> traffic. It "
            "was very",
            (r"^\W*(quiet|peaceful|calm|silent)", r"^\W*(noisy|loud)"),
            raw=True,
        ),
    ),
    "repeated fact": (
        Template(
            "I study <chemistry/geology> and love <chemistry/geology>; my roommate ~ prefers "
            "{law}. Which subject do I ~ study at university?"
        ),
        Template(
            "<October/November> it is: <October/November> ~ suits the bride, though {May} was "
            "~ suggested. In which month is the wedding?"
        ),
        Template(
            "Captain <Reed/Stone>, old Captain <Reed/Stone>, ~ steered the ship while "
            "{Jenkins} ~ slept. The man at the wheel was Captain",
            raw=True,
        ),
        Template(
            "The ring ~ has a <ruby/diamond>, a large <ruby/diamond>, and the necklace ~ has a "
            "{pearl}. The stone in the ring is a",
            raw=True,
        ),
        Template(
            "<Pizza/Sushi>, lovely <pizza/sushi>, is ~ on the lunch menu, and {stew} is ~ for "
            "supper. What is on the lunch menu?"
        ),
        Template(
            "Chapter <14/23> matters, so read chapter <14/23> and ~ skip chapter {5}. The quiz "
            "will ~ be on chapter",
            raw=True,
        ),
        Template(
            "The <piano/sofa> is heavy, and the <piano/sofa> ~ needs four movers, unlike the "
            "{desk}. Which item is ~ heavy?"
        ),
        Template(
            "<Venice/Prague> charmed us, so <Venice/Prague> is ~ our honeymoon city, and "
            "{London} can ~ wait. Which city is our honeymoon in?"
        ),
        Template(
            "The baby ~ ignores {peas} but eats <carrots/bananas> and ~ asks for more "
            "<carrots/bananas>. What food does the baby like?"
        ),
        Template(
            "The witness ~ saw a <van/truck> by the {taxi}, and the <van/truck> ~ sped away. "
            "Which vehicle sped away?"
        ),
        Template(
            "The hikers ~ passed a {lake}, reached a <cave/cabin> and ~ slept in the "
            "<cave/cabin>. Where did the hikers sleep?"
        ),
        Template(
            "The thief ~ left the {clock} and took the <painting/necklace>. The "
            "<painting/necklace> is ~ still missing. Police are searching for the stolen",
            raw=True,
        ),
        Template(
            "The recipe ~ skips {sugar} and uses <honey/syrup>, as <honey/syrup> ~ tastes "
            "better. Which sweetener does the recipe use?"
        ),
        Template(
            "The ship ~ left {Genoa} for <Naples/Athens> and ~ docked in <Naples/Athens> at "
            "dawn. In which port did the ship dock?"
        ),
        Template(
            "The islanders ~ buy {flour}, but they export <coconuts/pineapples> and ~ grow "
            "<coconuts/pineapples> everywhere. Their main export is",
            raw=True,
        ),
        Template(
            "The sailor ~ sold his {rope}, found a <compass/telescope> and polished the "
            "<compass/telescope>. He was ~ proud of his new",
            raw=True,
        ),
        Template(
            "The spare locker is ~ number {10}, and the coach's locker is ~ number <73/56>, "
            "yes, <73/56>. Coach's locker:",
            raw=True,
        ),
        Template(
            "Which metal did the miners ~ find? They ~ hoped for {tin} but struck "
            "<gold/silver>, pure <gold/silver>."
        ),
        Template(
            "What gas is in the balloon? The tank ~ holds {oxygen}, but the balloon ~ holds "
            "<helium/hydrogen>, pure <helium/hydrogen>."
        ),
        Template(
            "The cheap seats are ~ in row {30}, but we ~ booked row <16/21> and sat in row "
            "<16/21>. Our row was number",
            raw=True,
        ),
        Template(
            "The old logo ~ showed a {star}, while the new logo ~ shows an <anchor/eagle>, a "
            "golden <anchor/eagle>. New logo: an",
            raw=True,
        ),
        Template(
            "The gift shop ~ sells toy {pandas}, but the zoo itself ~ breeds <tigers/wolves>, "
            "rare <tigers/wolves>. The zoo breeds",
            raw=True,
        ),
        Template(
            "What is the roof made of? The walls are ~ {brick}, and the roof is ~ "
            "<slate/steel>, grey <slate/steel>."
        ),
        Template(
            "What is the sandwich filling? The side dish is ~ {coleslaw}, and the filling is ~ "
            "<tuna/cheese>, plain <tuna/cheese>."
        ),
    ),
}

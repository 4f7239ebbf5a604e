"""What an English sentence holds that may be needed later, told from its words alone."""

import re
from dataclasses import dataclass
from typing import Literal

type Kind = Literal["number", "day", "name"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# They say nothing of their own: grammar, manners, and the stuff of small talk.
_PLAIN = _words("""
    a about above absolutely actually after afternoon again ago ah all almost along already alright
    also always am amazing an and another any anybody anyone anything anyway anyways are aren't
    around as ask asked asking assist at away awesome back bad basically be because been before
    being believe best better bit both but by bye can can't cannot certainly cheers come comes
    coming cool correct could couldn't course day days definitely did didn't do does doesn't doing
    don't done down during each either else enough er even evening ever every everyone everything
    exactly excellent fair far feel feeling feels felt few find fine for from fun funny get gets
    getting give glad go goes going gone gonna good goodbye got gotcha great guess ha had haha happy
    has hasn't have haven't having he he's hear heard hello help helpful her here here's hey hi him
    his hm hmm hold honestly hope how huh i i'd i'll i'm i've idea if in indeed instead interesting
    into is isn't it it'll it's its just keep kind knew know last lately later least less let let's
    like little long look looking looks lot lots love lovely made make makes many matter may maybe
    me mean meant mhm might mind mine mm moment more morning most much must my myself need never
    next nice no nope nor not nothing now of off often oh ok okay on once one only or other our out
    over own perfect perhaps please point pretty probably problem put question quite rather real
    really right said same say saying second see seem seems sense she she's should since so some
    somebody someone something sometimes soon sorry sort sound sounds still stuff such suppose sure
    take talk talking tell than thank thanks that that'll that's the their them then there there's
    these they they're thing things think thinking this those though thought through time times to
    today told too totally true try trying uh um understand until up us used very wait want wanted
    was wasn't way we we'd we'll we're we've welcome well went were what what's whatever when where
    whether which while who why will wish with without won't wonder wonderful wondering worries
    would wouldn't wow yeah yep yes yet you you'd you'll you're you've your yours
""")
_NUMBERS = _words("""
    zero two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million dozen third fourth fifth sixth seventh eighth ninth tenth eleventh
    twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth
    thirtieth noon midnight
""")
_DAYS = _words("""
    monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays thursdays
    fridays saturdays sundays january february march april june july august september october
    november december
""")
_WORD = re.compile(r"[^\W_]+(?:(?:['@.:/-]|,(?=\d{3}))[^\W_]+)*")


def _any_of(phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(phrase.strip() for phrase in phrases.split(','))})\b")


_OWN = _any_of("i, me, my, mine, we, us, our")
_DEFINES = re.compile(
    r"\b(?:my|our)(?: [\w'-]+){1,4}(?: is| are|'s)\b|\b(?:is|are) (?:called|named)\b|\bcall me\b"
    r"|\b(?:i|we)(?: live| work| have an?| own| drive| take| use| pay)\b"
)
_DESCRIBES = re.compile(r"(?:\w+, )?(?:the|there's|there is|there are)\b")
_MATTERS = _any_of(r"""
    remember that, don't forget, note, important, allerg\w+, intoleran\w+, prefer\w*, must, needs?,
    please, make sure, cannot, can't (?!believe|wait|remember|say|think), do not, spel\w+, number,
    code, address, name, account, password, reference, e-?mail, phone, order\w*, book\w*, cancel\w*,
    appointment, reserv\w+, deliver\w*, pay\w*, paid, budget, deadline, due, born, birthday,
    i'd like, i would like, i want, we'd like, we want, rather, ha(?:s|ve) to, tell (?!me),
    won't, doesn't, isn't, broke\w*, leak\w*, noise, error, problem, damage\w*, missing, stopped,
    pain\w*, hurts?, sick, charge\w*, refund\w*, urgent\w*
""")
_MUSES = _any_of(r"""
    i (?:think|guess|suppose|wonder|bet|hope|wish|heard|hear|read|saw|watched|love|feel|remember),
    apparently, honestly, probably, maybe, used to, the other \w+, last (?:night|weekend), lately,
    yesterday, this morning, today, once, always wanted, one day, someday, really, pretty,
    when i was, weather, funny, they say, kind of, a bit, ages,
    i'd love, i've never, would have, i could, going to, supposed to, these days, back then
""")
_ASKS = re.compile(
    r"(?:(?:and|so|ok|okay|now|well|please)\W+)*"
    r"(?:tell me|explain|describe|give me|name (?:a|an|some|the)"
    r"|i(?:'d| would)? (?:like|want) to know|(?:remind me )?(?:what|who|why|how|which|where))\b"
)
_REQUESTS = re.compile(
    r"\b(?:can|could|would|will) (?:you|i|we)\b"
    r"(?! (?:\w+ )?(?:tell|explain|say|repeat|rather|give me the))"
)
_PERSONAL = _any_of("i, me, my, mine, we, us, our, you, your, yours")
_CORRECTS = re.compile(
    r"^(?:no|oh no|wait|oops)\b,? (?!problem|worries|thank)|, not\b|\b(?:actually|sorry|correction"
    r"|i meant|make (?:that|it)|instead|scratch that|changed?|moved|mistake|wrong|no longer)\b"
)
_INVITES = re.compile(r"\?$|\b(?:please|tell me|give me|i need|i'll need)\b")
_OFFERS = _any_of("(?:what|anything) else, (?:can|may) i (?:help|assist), (?:hear|know) more")
_CONFIRMS = re.compile(r"\b(?:right|correct|ok|okay|alright|work for you|sound good)\?$")
_LEANS = re.compile(
    r"(?:(?:and|but|oh|um|uh|so|well|sure|okay|ok)\W+)*"
    r"(?:it|its|that|he|his|she|her|they|their|yes|yeah|yep|no|nope)\b"
)


@dataclass(frozen=True, slots=True)
class Gist:
    """`details` are its names, numbers and days. `topic` is its other telling words."""

    details: dict[str, Kind]
    topic: frozenset[str]
    word_count: int
    # Whether it only wants to know something, as a request to do something does not.
    asks: bool
    corrects: bool
    # Whether it makes sense only after what came before, as "It's 4417" does.
    leans: bool
    # Whether it says what something of the speaker's is.
    defines: bool
    # Of an assistant: whether it asks for something in particular, and for a yes or no.
    invites: bool
    confirms: bool
    # Whether it is about either speaker, the opening words of a question aside.
    personal: bool
    # How much it sounds like a lasting fact or wish of the speaker's, and not like small talk.
    tone: float

    @property
    def is_empty(self) -> bool:
        return not (self.details or self.topic)

    @property
    def worth(self) -> float:
        kinds = set(self.details.values())
        is_code = any(len(word) > 3 and not word.isalpha() for word in self.details)
        exactness = 2 * bool(kinds) + 0.5 * (len(kinds) > 1) + 0.5 * ("number" in kinds) + is_code
        worth = exactness + 0.5 * min(len(self.topic), 3) + self.tone
        return 0 if self.is_empty else worth / 4 if self.asks else worth


def words(text: str) -> list[str]:
    return _WORD.findall(text.replace("\u2019", "'"))


def gist(text: str) -> Gist:
    details: dict[str, Kind] = {}
    topic: set[str] = set()
    every, lower = words(text), text.lower().replace("\u2019", "'")
    for at, written in enumerate(every):
        word = written.lower()
        if word in _PLAIN and not (word == "may" and written == "May" and at):
            continue
        if word in _DAYS or word == "may":
            details[word] = "day"
        elif word.partition("-")[0] in _NUMBERS or any(map(str.isdigit, word)):
            details[word] = "number"
        elif "@" in word or (written[0].isupper() and (at or len(every) <= 2)):
            details[word] = "name"
        else:
            topic.add(word.removesuffix("'s"))
    opening = _ASKS.match(lower)
    asks = lower.endswith("?") or bool(opening)
    defines = bool(_DEFINES.search(lower))
    tone = bool(_OWN.search(lower)) + 1.5 * (defines or bool(_DESCRIBES.match(lower)))
    tone += 2 * bool(_MATTERS.search(lower)) - 1.25 * min(len(_MUSES.findall(lower)), 2)
    return Gist(
        details,
        frozenset(topic),
        len(every),
        asks and not _REQUESTS.search(lower),
        bool(_CORRECTS.search(lower)),
        bool(_LEANS.match(lower)),
        defines,
        bool(_INVITES.search(lower) and not _OFFERS.search(lower)),
        bool(_CONFIRMS.search(lower)),
        bool(_PERSONAL.search(lower, opening.end() if opening else 0)),
        tone,
    )

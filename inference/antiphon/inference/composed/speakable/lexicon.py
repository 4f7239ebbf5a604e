"""The tables of US English."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _pairs(text: str) -> dict[str, str]:
    """Parses `key reading, key reading`."""
    return {key: " ".join(reading) for key, *reading in map(str.split, text.split(","))}


MONTH_NAMES = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
)  # fmt: skip
MONTHS = {key: name for name in MONTH_NAMES for key in (name, name[:3])} | {"Sept": "September"}
MONTH_WORDS = frozenset(MONTHS)

# The unit, its plural, the hundredth and its plural.
CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
SCALE_WORDS = _words("thousand million billion trillion")
SCALES = _pairs("k thousand, K thousand, m million, M million, B billion, bn billion, T trillion")

# `(s)` marks a plural ending; `one|many` gives an irregular pair.
UNITS = _pairs("""
    % percent, ¢ cent(s), ° degree(s), °C degree(s) Celsius, °F degree(s) Fahrenheit,
    ℃ degree(s) Celsius, ℉ degree(s) Fahrenheit, km kilometer(s), m meter(s), cm centimeter(s),
    mm millimeter(s), nm nanometer(s), mi mile(s), yd yard(s), ft foot|feet, kg kilogram(s),
    g gram(s), mg milligram(s), lb pound(s), lbs pound(s), oz ounce(s), L liter(s),
    ml milliliter(s), mL milliliter(s), gal gallon(s), tsp teaspoon(s), tbsp tablespoon(s),
    mph mile(s) per hour, mpg mile(s) per gallon, km/h kilometer(s) per hour,
    kph kilometer(s) per hour, km/s kilometer(s) per second, m/s meter(s) per second,
    m/s² meter(s) per second squared, m/s^2 meter(s) per second squared, m² square meter(s),
    km² square kilometer(s), ft² square foot|feet, m³ cubic meter(s), ms millisecond(s),
    sec second(s), min minute(s), mins minute(s), h hour(s), hr hour(s), hrs hour(s),
    KB kilobyte(s), MB megabyte(s), GB gigabyte(s), TB terabyte(s), Mbps megabit(s) per second,
    Hz hertz, kHz kilohertz, MHz megahertz, GHz gigahertz, W watt(s), kW kilowatt(s),
    kWh kilowatt hour(s), V volt(s), kcal kilocalorie(s), USD US dollar(s), EUR euro(s)
""")
DOTTED_UNITS = _words("ft lb lbs oz mi yd gal tsp tbsp sec min mins hr hrs")

# Their full stop never ends a sentence.
PREFIXES = _pairs("""
    Mr Mister, Mrs Missus, Ms Miz, Prof Professor, Mt Mount, Capt Captain, Lt Lieutenant,
    Sgt Sergeant, e.g for example, E.g For example, i.e that is, I.e That is, vs versus,
    approx approximately, sq square, w/ with, w/o without
""")
# Abbreviations only with their full stop, which never ends a sentence.
DOTTED_PREFIXES = _pairs("Gen General, Sen Senator, Gov Governor, Rev Reverend, Ft Fort, v versus")
ABBREVIATIONS = _pairs("""
    etc et cetera, Jr Junior, Sr Senior, Inc Incorporated, Ltd Limited, Corp Corporation,
    Co Company, Dept Department, Ave Avenue, Blvd Boulevard, Rd Road, Ph.D PhD, a.m AM, p.m PM,
    WWI World War One, WWII World War Two, C# C sharp, AD eigh D
""")
# Before a name, and after one.
TITLES_OR_STREETS = {"Dr": ("Doctor", "Drive"), "St": ("Saint", "Street")}
BEFORE_NUMBERS = _pairs("No number, no number, Vol volume, Fig figure, p page, pp pages, c circa")
MERIDIEMS = _words("am pm AM PM a.m p.m A.M P.M")

# After an abbreviation's full stop, these show that a sentence has ended too.
SENTENCE_OPENERS = _words("""
    A An The It It's Its I I'm I'll He She We They You Your His Her Their Our My This That That's
    These Those There There's Here In On At For If But And So As Or However Then Also What When
    Where Which Who Why How Is Are Was Do Does Did Can Would Please Let Let's
""")
BEFORE_YEARS = _words("in since until year circa during")
BEFORE_CODES = _words("call dial code zip pin id extension ext")
# A Roman numeral is an ordinal after a ruler, and a cardinal after a label.
RULERS = _words("""
    Alexander Alfonso Benedict Catherine Charles Constantine Darius Edward Elizabeth Ferdinand
    Francis Frederick George Gregory Henry Innocent Ivan James John Leo Louis Mary Mehmed
    Napoleon Nicholas Paul Peter Philip Pius Ramesses Ramses Richard Wilhelm William
""")
AFTER_PRONOUN_I = _words("am think know can will would have do don't need want love hope")
LABELS = _words("War Part Chapter Act Volume Book Type Phase Stage Class Title Article Bowl")

SYMBOLS = _pairs("""
    + plus, = equals, == equals, \N{MULTIPLICATION SIGN} times, ÷ divided by, ± plus or minus,
    ≈ is about, ≠ is not equal to, != is not equal to, ≤ is at most, <= is at most,
    ≥ is at least, >= is at least, √ the square root of, π pi, ∞ infinity, ² squared, ³ cubed,
    ^ to the power of, & and, @ at, % percent, ° degrees, → to, -> to, § section
""")
# Markup or punctuation, unless they stand between two operands.
OPERATORS = _pairs(
    "* times, x times, · times, / divided by, - minus, < is less than, > is greater than"
)
ARITHMETIC = _words("+ = * x / \N{MULTIPLICATION SIGN} ÷")
ADDRESS_PARTS = _pairs("""
    . dot, @ at, / slash, - dash, _ underscore, + plus, : colon, www W W W, io I O, edu E D U,
    gov guv
""")

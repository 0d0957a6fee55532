"""Sources of made-up values. Each gives values of one kind, in several spellings."""

from datetime import datetime, timedelta
from random import Random

from faker import Faker

from benchmarks.fields.made.concepts import Concepts
from benchmarks.fields.made.texts import Source

_FAKED = ["name", "first_name", "last_name", "company", "street_address", "address", "city", "country", "state", "job"]
_FAKED += ["email", "phone_number", "url", "postcode", "color_name", "license_plate", "iban", "catch_phrase"]
_FAKED += ["currency_name", "language_name", "user_name", "file_name"]
_DATES = ["%d/%m/%Y", "%Y-%m-%d", "%m-%d-%y", "%d %b %Y", "%B %-d, %Y", "%-d %B", "%b %-d", "%d.%m.%Y", "%A"]
_DATES += ["%a %-d %b"]
_TIMES = ["%H:%M", "%H:%M:%S", "%-I:%M %p", "%-I %p", "%-I.%M%p", "%-I o'clock"]
_NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_NUMBERS += ["fifteen", "twenty"]
_UNITS = ["kg", "g", "lb", "km", "miles", "cm", "ml", "mg", "litres", "hours", "minutes", "days", "weeks", "months"]
_UNITS += ["years", "%", "items", "pages", "GB", "degrees"]


class Values:
    def __init__(self, concepts: Concepts, rng: Random) -> None:
        self._concepts, self._rng, self._faker = concepts, rng, Faker(["en_US", "en_GB", "en_IN", "en_AU"])
        self._faker.seed_instance(rng.random())

    def formal(self) -> Source:
        """As in a form: a name, a date, a number or a code."""
        kinds = [self._faked] * 5 + [self._moment] * 2 + [self._amount, self._count, self._measure, self._code]
        return self._rng.choice(kinds)()

    def worded(self) -> Source:
        """Things of one kind, or titles, which may be any words."""
        rng = self._rng
        phrases = self._concepts.phrases(self._concepts.draw(rng))
        if rng.random() < 0.7:
            values = [own["text"][phrase["starts"][1] : phrase["end"]] for own, phrase in phrases]
            return lambda: rng.choice(values)
        return lambda: self._title(rng.choice(phrases)[0]["text"].split())

    def _title(self, words: list[str]) -> str:
        first = self._rng.randrange(len(words))
        title = " ".join(words[first : first + self._rng.randint(1, 5)]).strip(".,;:\"'() ")
        return title.title() if self._rng.random() < 0.6 else title

    def _faked(self) -> Source:
        name = self._rng.choice(_FAKED)
        return lambda: getattr(self._faker, name)().replace("\n", ", ")

    def _moment(self) -> Source:
        rng = self._rng
        forms = rng.sample(rng.choice([_DATES, _DATES, _TIMES]), rng.randint(1, 5))
        return lambda: (datetime(1990, 1, 1) + timedelta(minutes=5 * rng.randrange(4_000_000))).strftime(
            rng.choice(forms)
        )

    def _amount(self) -> Source:
        rng = self._rng
        forms = rng.sample(["{:.2f}", "{:,.2f}", "${:,.2f}", "£{:,.0f}", "{:.2f} EUR", "{:.1f}"], rng.randint(1, 3))
        return lambda: rng.choice(forms).format(10 ** rng.uniform(0, 4))

    def _count(self) -> Source:
        rng, spelled = self._rng, self._rng.random()
        return lambda: rng.choice(_NUMBERS) if rng.random() < spelled else str(int(10 ** rng.uniform(0, 2)))

    def _measure(self) -> Source:
        count, units = self._count(), self._rng.sample(_UNITS, self._rng.randint(1, 3))
        return lambda: f"{count()} {self._rng.choice(units)}"

    def _code(self) -> Source:
        rng = self._rng
        forms = ["".join(rng.choices("####??-/", k=rng.randint(3, 9))).strip("-/") + "#" for _ in range(3)]
        return lambda: self._faker.bothify(rng.choice(forms)).upper()

"""Finds secrets by the names that they are given, and masks them wherever they appear again."""

import re
from collections.abc import Iterable, Mapping, Sequence

MASK = "*****"
# A shorter value is masked only beside its name, since it would also match ordinary text. One of up
# to the second length is masked only as a whole word.
SHORTEST, SHORT = 4, 7
MOST_LEARNED = 200  # a job may print a fresh one at every step

_ALWAYS = frozenset({"password", "passwd", "passphrase", "secret", "credential"})
# These mean a secret in `api_key` and `DB_PASS`, and something else in `sort_key` and `eos_token`.
_SOMETIMES = frozenset(
    {"token", "key", "pass", "pwd", "auth", "authorization", "pat", "bearer", "basic"}
    | {"sig", "signature"}
)
_OF_ACCESS = frozenset(
    re.split(
        r"\s",
        "access account admin api app auth aws azure bearer bot client comet db encryption gh "
        "github gitlab hf hub huggingface license mlflow neptune openai private refresh secret "
        "session signing slack ssh subscription wandb",
    )
)
# As the last word, these say that the value is about a secret.
_ABOUT = frozenset({"file", "path", "dir", "name", "length", "type", "count", "limit", "sock"})
_OF_LANGUAGE = frozenset(
    re.split(
        r"\s",
        "audio blank bos class cls end eod eos eot first image instance last mask max min new next "
        "num pad padding per placeholder initializer sep sos special start stop think unk video",
    )
)
_HINT = re.compile("|".join(sorted({*_ALWAYS, *_SOMETIMES, "://"})), re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FUSED = re.compile(r"(.*?)(password|passwd|secret|credential|token|key)(s?)")  # PGPASSWORD
_SWITCH = re.compile(r"|true|false|yes|no|on|off|none|null|[01]|\*+|\{\w*\}", re.IGNORECASE)
_SIZES = re.compile(r"[\d.,eKMG]{1,24}")
_KEY_LIKE = re.compile(r"(?=.*[A-Za-z])\w[\w.+/=~-]{11,}")
# Such as `jax.random.PRNGKey`, `layers.0.weight` and `Llama-3.1-8B`.
_READABLE = re.compile(r"(?=.*[a-z])(?:(?:[A-Za-z]{1,14}\d{0,5}|\d{1,5}[A-Za-z]?)(?:[._/-]+|$))+")
# A password may have a slash in it, but then what comes before that is not a port.
_URL = re.compile(
    r"://(?:[^\s/:@]*:(?!\d*/)(?P<password>[^\s\"']{1,256})|(?P<token>[\w.~-]{16,}))@"
)
# The value is looked at without being consumed, since it may hold the next name, as a URL does.
_NAMED = re.compile(
    r"""(?<![\w-])(?P<dashes>-{0,2})(?P<name>[A-Za-z_][\w-]{0,80})
    (?: ["']?\]?(?::\ str)?\ {0,60}(?P<assigned>[=:|]|\.{3,80})\ {0,60}
      | ["'],\ (?:default=)? | \ )
    (?= (?P<quote>["'])(?P<quoted>[^\n]{1,4096}?)(?P=quote) | (?P<bare>[^\s"',;&()\[\]]{1,4096}) )
    """,
    re.VERBOSE,
)


def _looks_random(value: str) -> bool:
    return bool(_KEY_LIKE.fullmatch(value)) and not _READABLE.fullmatch(value)


def is_secret(name: str, value: str, given: bool = True) -> bool:
    """`given` says that it is an argument, a setting or a variable. In output and in source, a bare
    `token` is more often a word of a sentence."""
    words = [part for word in _WORD.findall(name) for part in _unfused(word.lower())]
    if not words or words[-1] in _ABOUT or _SWITCH.fullmatch(value):
        return False
    pairs = [*zip(["", *words], words, strict=False)]
    if any(word.removesuffix("s") in _ALWAYS for word in words):
        return True
    counted = _SIZES.fullmatch(value) and words[-1] not in ("key", "pass")
    if counted or pairs[-1][0] in _OF_LANGUAGE:
        return False
    if any(a in _OF_ACCESS and {b, b.removesuffix("s")} & _SOMETIMES for a, b in pairs):
        return True
    if words[-1] not in _SOMETIMES:
        return False
    if _looks_random(value) or (words[-1] == "token" and (given or name.isupper())):
        return True
    is_plain = _SIZES.fullmatch(value) or (value.isalpha() and value.islower())
    return given and name.isupper() and len(words) > 1 and not is_plain  # as STRIPE_KEY is


def _unfused(word: str) -> list[str]:
    found = _FUSED.fullmatch(word)
    return [found[1], found[2] + found[3]] if found and found[1] else [word]


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: frozenset[str] = frozenset()
        self._known: re.Pattern[str] | None = None
        for value in values:
            self._learn(value)

    def mask_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {name: self.mask_named(name, value) for name, value in variables.items()}

    def mask_named(self, name: str, value: str) -> str:
        if not is_secret(name, value):
            return self.mask(value)
        for part in {value, *value.split(","), *value.splitlines()}:
            self._learn(part)
        return MASK

    def mask_arguments(self, argv: Sequence[str]) -> tuple[str, ...]:
        """As in `--token VALUE`, `--token=VALUE`, `db.password=VALUE` and `db.password VALUE`."""

        def masked(before: str, word: str) -> str:
            is_option = re.fullmatch(r"--?[\w.-]+", before)
            is_setting = re.fullmatch(r"\w+(\.\w+)+", before) and before[-3:] != ".py"
            if (is_option or is_setting) and not word.startswith("--"):
                word = self.mask_named(before, word)
            name, equals, value = word.partition("=")
            if equals and re.fullmatch(r"[\w.+-]+", name):
                return f"{name}={self.mask_named(name, value)}"
            return self.mask(word)

        return tuple(map(masked, ("", *argv), argv))

    def mask(self, text: str, source: bool = False) -> str:
        """In `source`, a name that is given to code, and not to a literal, is no secret."""
        if _HINT.search(text):
            spans = [*self._in_urls(text), *self._named(text, source)]
            pieces, done = [], 0
            for start, end in sorted(spans):
                pieces += [text[done:start], MASK] if start >= done else []
                done = max(done, end)
            text = "".join([*pieces, text[done:]])
        return self._known.sub(MASK, text) if self._known else text

    def _in_urls(self, text: str) -> Iterable[tuple[int, int]]:
        for found in _URL.finditer(text):
            part = "password" if found["password"] else "token"
            if not _SWITCH.fullmatch(found[part]):
                self._learn(found[part])
                yield found.span(part)

    def _named(self, text: str, source: bool) -> Iterable[tuple[int, int]]:
        for found in _NAMED.finditer(text):
            part, option = "quoted" if found["quoted"] else "bare", bool(found["dashes"])
            value = found[part]
            if not _HINT.search(found["name"]) or value.startswith("--"):
                continue
            sure = option or _looks_random(value)
            if (
                source
                and part == "bare"
                and not (_looks_random(value) and not (found["assigned"] and value.isupper()))
            ):
                continue  # it is code, such as a constant's name
            if (sure or found["assigned"]) and is_secret(found["name"], value, given=option):
                if sure or part == "quoted":  # and not a variable's name, as in a traceback
                    self._learn(value)
                yield found.span(part)

    def _learn(self, value: str) -> None:
        if len(value) < SHORTEST or value in self.values or len(self.values) >= MOST_LEARNED:
            return
        self.values |= {value}
        patterns = (
            re.escape(each) if len(each) > SHORT else rf"(?<![^\W_]){re.escape(each)}(?![^\W_])"
            for each in sorted(self.values, key=len, reverse=True)
        )
        self._known = re.compile("|".join(patterns))

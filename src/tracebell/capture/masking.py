"""Finding and masking secrets in text. The patterns are RE2's, so time is linear whatever the text holds.

They read UTF-8 as bytes. Text is often JSON, or JSON inside JSON, so none of them takes a quote or half an escape.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import re2

SECRET_NAME = (
    r"(?i:(?:api|access|secret|private|account|subscription)[_-]?key|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?:access|refresh|auth|api|bot|bearer|session|security)[_-]?token|authorization|cookie)"
)
LEAST_TOKEN_LENGTH = 16  # of a value that is called just "token", as a model's tokens are too

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_OPTIONS.max_mem = 32 * 2**20

_ESCAPE = r"\\u[[:xdigit:]]{4}|\\[bfnrt]|%[[:xdigit:]]{2}"
_WORD_START = rf"(?:{_ESCAPE}|^|[^[:alnum:]])"
_STARTS_IN_ESCAPE = re.compile(rb"\\(?:[bfnrt]|u[0-9a-fA-F]{4})")
_NUMBER = re.compile(rb"-?\d[\d.eE+-]*")
_OPENS_JSON = re.compile(rb"\s*[{\[]")
_BEFORE_NUMBER, _AFTER_NUMBER = re.compile(rb"[:,\[](?:\s|\\+n)*-?\Z"), re.compile(rb"(?:\s|\\+n)*[,}\]]")

_API_KEYS = [
    r"sk-[\w-]{20,}",  # OpenAI, Anthropic and those that copy them
    r"AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:AKIA|ASIA)[A-Z0-9]{16,}",  # AWS
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}",
    r"(?:xox[a-z]|xapp)-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
    r"[sr]k_(?:live|test)_\w{10,}|whsec_[\w+/=]{20,}",  # Stripe, and webhook signing secrets
    r"(?:hf|gsk|npm)_[[:alnum:]]{30,}|xai-[[:alnum:]]{30,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]+)*",  # a JWT
    r"(?:rfk_proj|tb_api|tb_link|tb_session|tbs)_\w{30,}",  # tracebell's own
]
_PEM_KIND = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_PEM_BREAK = r"(?:\s|\\+[nrt])"
_PEM_DIGIT = r"(?:[[:alnum:]+/=]|\\+/|\\+u00[23][bBdD])"
_PEM_HEADER = r'(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\"]*'
_LETTER = r"[[:alnum:]]|[\xc3-\xd3][\x80-\xbf]|\\+u0(?:0[c-fC-F]|[1-4][[:xdigit:]])[[:xdigit:]]"  # Latin to Cyrillic
_AT_DOMAIN = rf"(?:@|%40|\\+u0040)(?:(?:{_LETTER}|-)+\.)+[[:alpha:]]{{2,}}"
_GAP = r"(?:[ -]|\xc2\xa0)"
_CARD = rf"[2-6]\d{{3}}(?:\d{{10,15}}|(?:{_GAP}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}})"
_ISSUED = re.compile(
    rb"(?:4\d|6[25]|60(?=11)|64(?=[4-9]))\d{14}(?:\d{3})?"  # Visa, UnionPay, Discover
    rb"|(?:5[1-5]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}"  # Mastercard, JCB, American Express, Diners
)
_BARE = r"""[^\s"'\\&,;<>(){}\[\]]"""
_IS = r"[ \t]*(?::|=>?)[ \t]*"
_QUOTED_VALUE = (
    r'"((?:[^"\\]|\\.)+)'
    r'|\\"((?:[^"\\]|\\[^"\\]|\\\\(?:\\.|[^"\\]))+)'
    r'|\\{3,}"((?:[^"\\]|\\+[^"\\])+)'
    r"""|'((?:[^'"\\\n]|\\+[^'"\\])+)"""
)
# After a name with no quote of its own, a quote may be the end of a JSON string: `"Your password:", …`.
_VALUE = rf"""\\*["']([^\s"'\\,:}}\]][^"'\\\n]*)|({_BARE}{{6,}})"""


def is_card_number(text: bytes) -> bool:
    digits = text.translate(None, b" -\xc2\xa0")
    if not _ISSUED.fullmatch(digits):
        return False
    doubled = digits[-2::-2].translate(bytes.maketrans(b"0123456789", b"0246813579"))
    return sum(digit - ord("0") for digit in digits[::-2] + doubled) % 10 == 0


def placeholder(label: str) -> str:
    return f"[redacted {label}]"


class _Rule:
    """The secret is whichever group of `pattern` took part.

    `sign` is something that every match holds. It assumes nothing about what lies around the text.
    """

    def __init__(self, label: str, pattern: str, sign: str = "", confirm: Callable[[bytes], bool] = bool) -> None:
        self.sign = sign or pattern
        self._placeholder = placeholder(label).encode()
        self._pattern = re2.compile(pattern.encode(), _OPTIONS)
        self._confirm = confirm

    def mask(self, text: bytes) -> bytes:
        pieces, copied, position = [], 0, 0
        while match := self._pattern.search(text, position):
            start, end = match.span(match.lastindex)
            if not self._confirm(text[start:end]) or (start and _STARTS_IN_ESCAPE.match(text, start - 1)):
                position = start + 1
                continue
            while start > copied and text.startswith(b"\\\\", start - 1):  # a run of backslashes goes whole
                start -= 1
            pieces += [text[copied:start], b"0" if _is_json_number(text, start, end) else self._placeholder]
            copied = position = end
        return b"".join([*pieces, text[copied:]])


def _is_json_number(text: bytes, start: int, end: int) -> bool:
    return bool(
        _NUMBER.fullmatch(text, start, end)
        and _OPENS_JSON.match(text, 0, 256)
        and _BEFORE_NUMBER.search(text, max(0, start - 256), start)
        and _AFTER_NUMBER.match(text, end)
    )


def _word(label: str, pattern: str) -> _Rule:
    return _Rule(label, f"{_WORD_START}({pattern})", sign=pattern)


_RULES = [
    _Rule(
        "private key", rf"(-----BEGIN {_PEM_KIND}(?:{_PEM_HEADER}|{_PEM_DIGIT}|{_PEM_BREAK})*(?:-----END {_PEM_KIND})?)"
    ),
    _Rule(  # one whose start was cut off
        "private key",
        rf"{_WORD_START}((?:{_PEM_DIGIT}+{_PEM_BREAK}+)+-----END {_PEM_KIND})",
        sign=f"-----END {_PEM_KIND}",
    ),
    *(_word("key", pattern) for pattern in _API_KEYS),
    # A digit or its length tells a token from the next word of a sentence.
    _Rule("token", r"(?i:bearer)(?: +|%20)([\w.~+/-]{16,}=*|[\w.~+/-]*\d[\w.~+/-]{5,}=*|[\w.~+/-]{5,}\d[\w.~+/-]*=*)"),
    _Rule("token", rf"""(?i:authorization)\\*["']?{_IS}\\*["']?[[:alpha:]]+ ({_BARE}+)"""),
    _Rule("token", rf"""(?i:token)\\*["']?{_IS}\\*["']?([\w.~+/-]{{{LEAST_TOKEN_LENGTH},}}=*)"""),
    _Rule("secret", r"""://[^\s"'\\/:@]*:([^\s"'\\/@]+)@"""),
    _Rule(
        "secret", rf"""{SECRET_NAME}(?:\\*["']{_IS}(?:{_QUOTED_VALUE}|(\d+)[\s,}}\\])|=({_BARE}+)|{_IS}(?:{_VALUE}))"""
    ),
    _Rule("email", rf"{_WORD_START}((?:{_LETTER}|[._+-])+{_AT_DOMAIN})", sign=_AT_DOMAIN),
    _Rule(
        "card",
        rf"(?:{_ESCAPE}|^|[^[:alnum:].]|\D\.)({_CARD})(?:$|[^[:alnum:].]|\.\D|\.$)",
        sign=_CARD,
        confirm=is_card_number,
    ),
]


def _searcher(patterns: Iterable[str]) -> Callable[[bytes], Any]:
    """A function that looks for them all in one pass. It gives the indexes of those found, or `None`."""
    together = re2.Set.SearchSet(_OPTIONS)
    for pattern in patterns:
        together.Add(pattern.encode())
    together.Compile()
    return together.Match  # type: ignore[no-any-return]


_rules_that_may_apply = _searcher(rule.sign for rule in _RULES)


def screen(*other_signs: str) -> Callable[[bytes], Any]:
    """A quick test that is true of any bytes with something to mask inside them, or with one of the other signs."""
    return _searcher([*(rule.sign for rule in _RULES), *other_signs])


def mask(text: bytes) -> bytes:
    for index in sorted(_rules_that_may_apply(text) or ()):
        text = _RULES[index].mask(text)
    return text

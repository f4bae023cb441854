"""Path patterns: globs that ignore case and can capture parts of the path as fields."""

import functools
import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

MAX_WILDCARDS = 5  # in one name, and of `**` in one pattern: matching time is exponential in it

_TOKEN = re.compile(r"\{\*\*\w+\}/|\{[^{}]*\}|\*\*/|\*\*$|\*+|.", re.DOTALL)
_ANY_DIRECTORIES = "(?:[^/]+/)*"


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        tokens = _TOKEN.findall(normalize_unicode(text).replace("{folder}/", "{**folder}/"))
        _check_complexity(text, tokens)
        self._regex = _compile_tokens(tokens)
        self.fields = tuple(self._regex.groupindex)
        # One regex per leading directory lets a listing prune other subtrees.
        self._directory_regexes: list[re.Pattern[str]] = []
        self._is_recursive = False
        start = 0
        for index, token in enumerate(tokens):
            if token == "/":
                self._directory_regexes.append(_compile_tokens(tokens[start:index]))
                start = index + 1
            elif "/" in token or token == "**":
                self._is_recursive = True
                break

    def match(self, path: str) -> dict[str, str] | None:
        """The captured fields, or None if `path` does not match."""
        match = self._regex.fullmatch(normalize_unicode(path))
        return match and match.groupdict()

    def can_match_under(self, parts: list[str]) -> bool:
        """Whether a file under the directory with the path components `parts` can match."""
        if len(parts) > len(self._directory_regexes) and not self._is_recursive:
            return False
        pairs = zip(self._directory_regexes, parts, strict=False)
        return all(regex.fullmatch(normalize_unicode(name)) for regex, name in pairs)


@functools.cache
def compile_pattern(text: str) -> Pattern:
    return Pattern(text)


def normalize_unicode(text: str) -> str:
    """Converts to NFC: macOS stores file names in NFD, and editors write NFC."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _compile_tokens(tokens: list[str]) -> re.Pattern[str]:
    seen: set[str] = set()
    return re.compile("".join(_translate_token(token, seen) for token in tokens), re.I | re.DOTALL)


def _translate_token(token: str, seen: set[str]) -> str:
    if token in ("{", "}"):
        raise ValueError("a brace is not closed. Write ? for a brace in a file name")
    if not token.startswith("{"):
        wildcards = {"**/": _ANY_DIRECTORIES, "**": ".*", "?": "[^/]"}
        return wildcards.get(token, "[^/]*" if token[0] == "*" else re.escape(token))
    inner = token.removesuffix("/")[1:-1]
    if "," in inner and ":" not in inner:
        return f"(?:{_translate_alternatives(inner)})"
    name, _, alternatives = inner.removeprefix("**").partition(":")
    if not name.isidentifier() or inner.startswith("**") != token.endswith("/"):
        raise ValueError(f"{token} is none of {{field}}, {{field:a,b}}, {{**field}}/ and {{a,b}}")
    if name in seen:
        return f"(?P={name})"
    seen.add(name)
    if token.endswith("/"):
        return f"(?P<{name}>{_ANY_DIRECTORIES})"
    wildcard = "[0-9]+" if name == "frame" else "[^/]+"
    return f"(?P<{name}>{_translate_alternatives(alternatives) if alternatives else wildcard})"


def _translate_alternatives(text: str) -> str:
    options = (map(re.escape, option.strip().split("*")) for option in text.split(","))
    return "|".join("[^/]*".join(parts) for parts in options)


def _check_complexity(text: str, tokens: list[str]) -> None:
    counts = [name.count("*") + name.count("{") for name in text.replace("**", "").split("/")]
    if max(*counts, sum("**" in token for token in tokens)) > MAX_WILDCARDS or len(text) > 1000:
        raise ValueError(
            f"the pattern has over 1,000 characters, or over {MAX_WILDCARDS} wildcards in one "
            "name. Write several simpler patterns"
        )


def _validate_pattern(text: str) -> str:
    text = text.strip().replace("\\", "/").removeprefix("./")
    if not text or re.match(r"/|~/|[A-Za-z]:/", text) or ".." in text.split("/"):
        raise ValueError(f"'{text}' is not a path inside `root`. Set `root` to a common parent")
    text += "**" if text.endswith("/") else ""
    compile_pattern(text)
    return text


def ensure_list(value: object) -> object:
    """Wraps a single item, so that a list-valued key accepts one."""
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


PatternText = Annotated[str, AfterValidator(_validate_pattern)]
Patterns = Annotated[tuple[PatternText, ...], BeforeValidator(ensure_list)]

"""Recognises the roles of columns and arrays by name, and matches class names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from uqbench.data.spelling import name_key
from uqbench.errors import InputError, unknown

_OF = "[yf]?(pred(icted|iction|ictive)?)?"
_PATTERNS = {
    "labels": r"labels?|y|y(true|test)|targets?|class|(ground)?truth|true(labels?|class|value)?"
    r"|actual|observed|obs|gold|outcome",
    "probabilities": rf"p|{_OF}(class)?prob(as?|s|ability|abilities)?(class)?|softmax",
    "logits": rf"{_OF}(logits?|logprob(as?|s)?)(class)?",
    "score": r"y?scores?",
    "mean": rf"{_OF}(means?|mu)",
    "prediction": r"y?(preds?|predicted|predictions?|hat)",
    "std": rf"{_OF}(stds?|sd|sigma|stddev|stdev|standarddeviation)",
    "variance": rf"{_OF}(var|variances?|sigma2)",
    "draws": rf"{_OF}(draws?|samples?)",
    "low": rf"{_OF}(lo|low|lower|lwr)(bound)?",
    "high": rf"{_OF}(hi|high|upper|upr)(bound)?",
    "other": r"index|idx|fold|seed|setsize|entropy|mutualinformation|confidence|uncertainty|correct"
    r"|loss|weight|max|value",
}
_BREAK = r"[\s_.:=(]|(?<=[^\W\d_])(-|(?=\d))|(?<=[a-z])(?=[A-Z])"


def role(name: str) -> str | None:
    """The key of `_PATTERNS` that a name fits, whatever its letter case and punctuation."""
    word = re.sub(r"[\W_]+", "", name).casefold()
    return next((key for key, pattern in _PATTERNS.items() if re.fullmatch(pattern, word)), None)


def named(names: Iterable[str], *roles: str) -> list[str]:
    """The names with the first of `roles` that any name has."""
    found = {name: role(name) for name in names}
    return next((own for one in roles if (own := [n for n in found if found[n] == one])), [])


def spread_named(name: str) -> str | None:
    """Return "std" or "variance" if the name or one of its words says so, as in `logp_var`."""
    roles = map(role, [name, *reversed(re.findall(r"[A-Z]?[a-z]+2?|[A-Z]+2?", name))])
    return next((one for one in roles if one in ("std", "variance")), None)


def is_id(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)id|example|row|.*[_ ]id", name))


def affixes(header: str) -> Iterator[tuple[str, str]]:
    """Each way to read a header as a prefix and a class, or as `cat_prob`, with a suffix."""
    header = header.removeprefix("# ")  # as NumPy writes a header
    for found in re.finditer(_BREAK, header):
        before, after = header[: found.start()], header[found.end() :]
        if before.strip(".") and after:
            yield before.casefold(), after.removesuffix(")") if "(" in found[0] else after
            if role(after) in ("probabilities", "logits"):
                yield after.casefold(), before


def select(patterns: Sequence[str], names: Sequence[str], origin: str) -> list[str]:
    """The names that `--columns` gives, in its order. Only `*` is special."""
    chosen: list[str] = []
    for pattern in patterns:
        key = re.sub(r"[\[?]", r"[\g<0>]", pattern.strip().casefold())
        found = [name for name in names if fnmatchcase(name.casefold(), key)]
        found = found or [name for name in names if name_key(name) == name_key(pattern)]
        if not found:
            raise unknown(f"column of {origin}", pattern, names)
        chosen += [pattern] if pattern in names else found
    if len(set(chosen)) < len(chosen):
        raise InputError(f"a column of {origin} is chosen twice: {listed(chosen)}")
    return chosen


def class_key(name: str) -> str:
    """A key that is equal for `1`, `1.0` and `True`, and ignores letter case and spaces."""
    name = {"false": "0", "true": "1"}.get(name.casefold(), name)
    if re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?(e[-+]?\d\d?)?", name):
        return repr(float(name) + 0).removesuffix(".0")
    return name_key(name)


def positions(wanted: Iterable[str], classes: Sequence[str]) -> list[int]:
    """The position of each name among `classes`, or -1. The exact spelling counts first."""
    exact = {name: place for place, name in enumerate(classes)}
    loose = {class_key(name): place for place, name in enumerate(classes)}
    return [exact.get(name, loose.get(class_key(name), -1)) for name in wanted]


def numbered(first: int, count: int) -> list[str]:
    return [str(number) for number in range(first, first + count)]


def is_whole(name: str) -> bool:
    return class_key(name).removeprefix("-").isdecimal()


def abridged(names: Sequence[str]) -> list[str]:
    return list(names) if len(names) <= 12 else [*names[:3], "...", names[-1]]


def listed(names: Sequence[str]) -> str:
    return ", ".join(abridged(names))

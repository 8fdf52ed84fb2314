"""Numbers, sizes and durations as people type them. A KB is 1,024 bytes; durations are seconds.

There is one grammar for a number, `plain_number`, which is told the decimal mark. Its callers differ only in how they
choose that mark for a text like 1,500 or 1.500, which reads both ways.
"""

import re
from decimal import Decimal

from experiment.errors import InputError

KB = 1024
MB = 1024 * KB
GB = 1024 * MB
MAX_DIGITS = 18

_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: factor for prefix, factor in (("k", KB), ("m", MB), ("g", GB)) for suffix in ("", "b", "ib")
}
_SECONDS = {
    name: Decimal(seconds)
    for names, seconds in (
        ("ms msec millisecond milliseconds", "0.001"),
        ("s sec secs second seconds", "1"),
        ("m min mins minute minutes", "60"),
        ("h hr hrs hour hours", "3600"),
        ("d day days", "86400"),
    )
    for name in names.split()
}
_QUANTITY = re.compile(r"([\d.][\d.,_'\s]{0,30}?)\s*([a-z]+)\s*")
# For each decimal mark: the whole part, with its thousands grouped by one mark or not at all; decimals; an exponent.
_NUMBERS = {
    mark: re.compile(
        rf"\+?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other}'_\s])\d{{3}}(?:\2\d{{3}})*)([{mark}]\d*)?(e[-+]?\d{{1,3}})?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}


def plain_number(text: str, mark: str) -> str | None:
    """The text as Python spells a number, or None unless it is a number of zero or more with this decimal mark."""
    match = _NUMBERS[mark].fullmatch(text)
    if not match:
        return None
    whole, grouping, decimals, exponent = match.groups("")
    return whole.replace(grouping, "") + decimals.replace(",", ".") + exponent


def refuse_ambiguous(text: str, doubtful: str) -> None:
    """Refuse a number like 1,500 if its mark is in `doubtful`: the mark could group thousands or start decimals."""
    if (match := re.fullmatch(r"\+?([1-9]\d{0,2})([.,])(\d{3})", text)) and match[2] in doubtful:
        whole, _, fraction = match.groups()
        small = f"{whole}.{fraction}0" if fraction.strip("0") else whole
        raise InputError(f"{text!r} is ambiguous: write {whole}{fraction} or {small}")


def _decimal(text: str, *, doubtful: str = "", signed: bool = False) -> Decimal:
    """Parse a number. If it reads with either decimal mark, and is not refused as ambiguous, the point is the mark."""
    text = text.strip()
    digits = text.removeprefix("-") if signed else text
    refuse_ambiguous(digits, doubtful)
    plain = plain_number(digits, ".") or plain_number(digits, ",")
    if plain is None:
        kind = "a number" if signed else "a number of zero or more"
        raise InputError(f"{text[:40]!r} is not {kind}: write it like 250, 1.5 or 10,000")
    number = Decimal(plain)
    if number >= 10**MAX_DIGITS:
        raise InputError(f"a number of {number.adjusted() + 1:,} digits is too large")
    return number if digits == text else -number


def parse_decimal(text: str, *, signed: bool = True) -> float:
    """Parse a figure that is expected to have decimals, so that 1.125 is not refused as ambiguous."""
    return float(_decimal(text, signed=signed))


def parse_number(text: str, *, signed: bool = False) -> float:
    """A count or a rate: `10,000`, `10 000`, `10k`, `2,5`, `500/s`."""
    bare = text.strip().lower().removesuffix("/s").strip()
    return float(_decimal(bare.removesuffix("k"), doubtful=".", signed=signed) * (1000 if bare.endswith("k") else 1))


def parse_fraction(text: str) -> float:
    """`0.2` or `20%`."""
    return parse_number(text.strip().removesuffix("%")) / (100 if "%" in text else 1)


def parse_share(text: str) -> float:
    """`0.5%`. Only zero may go without the sign, since 0.5 could as well mean a half."""
    bare = text.strip()
    if bare != "0" and not bare.endswith("%"):
        raise InputError(f'{text[:40]!r} is not a share: write it with a percent sign, like "0.5%"')
    return float(_decimal(bare.removesuffix("%")) / 100)


def parse_count(text: str, *, signed: bool = False) -> int:
    number = parse_number(text, signed=signed)
    if not number.is_integer():
        raise InputError(f"{text!r} is not a whole number")
    return int(number)


def parse_size(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip().lower())
    if not match or match[2] not in _BYTES:
        raise InputError(f'{text[:40]!r} is not a size: write a number and a unit, like "100B", "3KB" or "1MB"')
    factor = _BYTES[match[2]]
    return round(_decimal(match[1], doubtful="," if factor > KB else ".") * factor)


def parse_duration(text: str) -> float:
    """`250ms`, `1.5 s`, `1m30s`. Only zero may go without a unit."""
    bare = text.strip().lower()
    if bare == "0":
        return 0.0
    parts = _QUANTITY.findall(bare)
    if not parts or _QUANTITY.sub("", bare) or any(unit not in _SECONDS for _, unit in parts):
        raise InputError(f'{text[:40]!r} is not a duration: write a number and a unit, like "250ms", "1.5s" or "20m"')
    return float(sum(_decimal(n, doubtful="." if _SECONDS[u] < 1 else ",") * _SECONDS[u] for n, u in parts))


def format_size(size: int) -> str:
    """Format a size exactly, so that `parse_size` gives the same number back."""
    unit, factor = next(pair for pair in (("MB", MB), ("KB", KB), ("B", 1)) if size % pair[1] == 0)
    return f"{size // factor}{unit}"


def format_megabytes(megabytes: int) -> str:
    return f"{megabytes}MB"


def format_duration(seconds: float) -> str:
    """Format a duration to the microsecond, so that `parse_duration` gives the same number back."""
    for unit, factor in (("h", 3600), ("m", 60)):
        if seconds > factor and seconds % factor == 0:
            return f"{seconds // factor:.0f}{unit}"
    milliseconds = round(seconds * 1000, 6)
    if 0 < seconds < 1 and milliseconds.is_integer():
        return f"{milliseconds:.0f}ms"
    return f"{seconds:.6f}".rstrip("0").rstrip(".") + "s"


def format_share(share: float) -> str:
    return f"{share * 100:.10f}".rstrip("0").rstrip(".") + "%"

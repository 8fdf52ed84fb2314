"""Real message bodies. They are private, so a plan holds only their digest and sizes, and no error quotes one."""

import codecs
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from experiment import limits
from experiment.body import NUMBER_DIGITS
from experiment.errors import InputError
from experiment.plan.distribution import ListedSizes
from experiment.plan.envelopes import Payload, payload_of, records_in
from experiment.plan.fields import Keys
from experiment.plan.units import MB, format_size

# The limits are low because each sender holds about three copies of all the payloads.
MAX_TOTAL_BYTES = 50 * MB
MAX_COUNT = 200_000
MAX_BYTES = limits.MAX_MESSAGE_BYTES - NUMBER_DIGITS

_REFUSED_BY_SQS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LINE_END = re.compile(r"\r\n?|\n")
_LINE = re.compile(r"[^\r\n]+")
_LITTER = re.compile(r"\..*|.*~|thumbs\.db|desktop\.ini|__macosx", re.IGNORECASE)
_OPEN_JSON = re.compile(r"\s*[{\[](.*[{\[,])?\s*")  # the first line of indented JSON

_Bytes = Annotated[float, Field(gt=NUMBER_DIGITS, le=limits.MAX_MESSAGE_BYTES)]


class Payloads(Keys):
    """A summary of the payloads. Each size is that of a whole message, with its number and attributes."""

    path: str
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    count: int
    min_bytes: _Bytes
    mean_bytes: _Bytes
    max_bytes: _Bytes
    variance: Annotated[float, Field(ge=0)]
    packed: Annotated[Path | None, Field(exclude=True)] = None  # a copy from `pack`, which is read in place of `path`

    @classmethod
    def parse(cls, value: Any, folder: Path) -> "Payloads":
        """Parse a path, whose files are then read, or the summary table that replaces the path in a run's plan."""
        if isinstance(value, str) and value.strip():
            try:
                return _read(folder / Path(value).expanduser())[0]
            except RuntimeError as error:
                raise InputError(f"{value[:100]!r} names a home folder that does not exist") from error
        try:
            found = cls.model_validate(value)
        except ValidationError:
            raise InputError('give the path of a file or a folder, like "orders.jsonl"') from None
        packed = folder / found.packed_name
        return found.model_copy(update={"packed": packed}) if packed.is_file() else found

    @property
    def sizes(self) -> ListedSizes:
        return ListedSizes(self.min_bytes, self.max_bytes, moments=(self.mean_bytes, self.variance))

    @property
    def packed_name(self) -> str:
        return f"{self.sha256}.json"

    def pack(self) -> bytes:
        """The content of the file `packed_name`, which goes beside a run's plan for a machine that lacks `path`."""
        return _packed(self.messages())

    def messages(self) -> tuple[Payload, ...]:
        return _messages(self)

    def __str__(self) -> str:
        return f"{self.count} of {self.sizes}, sha256 {self.sha256[:16]}"


class _File(NamedTuple):
    path: Path
    size: int
    modified_ns: int


@cache  # so a run sends what its preflight read, whatever becomes of the file
def _messages(payloads: Payloads) -> tuple[Payload, ...]:
    if payloads.packed:
        listed = json.loads(payloads.packed.read_bytes())
        return tuple(Payload(each, {}) if isinstance(each, str) else Payload(*each) for each in listed)
    found, messages = _read(Path(payloads.path))
    if found.sha256 != payloads.sha256:
        raise InputError(f"{payloads.path} has changed since this plan was resolved: set payloads to its path again")
    return messages


def _read(path: Path) -> tuple[Payloads, tuple[Payload, ...]]:
    try:
        named = sorted(each for each in path.iterdir() if not _LITTER.fullmatch(each.name)) if path.is_dir() else [path]
        return _read_files(path.resolve(), tuple(map(_file, named)))
    except OSError as error:
        raise InputError(f"{str(error.filename or path)[:200]}: {error.strerror}") from error


def _file(path: Path) -> _File:
    status = path.stat()
    if not path.is_file():
        raise InputError(f"{path} is not a plain file: give one file, or one folder that holds only files")
    return _File(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)  # each point of a grid asks again
def _read_files(path: Path, files: tuple[_File, ...]) -> tuple[Payloads, tuple[Payload, ...]]:
    if sum(file.size for file in files) > MAX_TOTAL_BYTES:
        raise InputError(f"{path} is larger than the limit of {format_size(MAX_TOTAL_BYTES)}: give a sample of it")
    messages: list[Payload] = []
    sizes: list[int] = []
    for file in files:
        for place, message in _messages_in(file.path, whole=path.is_dir()):
            if len(messages) == MAX_COUNT:
                raise InputError(f"{path} holds more than the limit of {MAX_COUNT:,} payloads: give a sample of it")
            values = [message.body, *(fields.get("StringValue", "") for fields in message.attributes.values())]
            if refused := _REFUSED_BY_SQS.search(" ".join([*values, *message.attributes])):
                raise InputError(
                    f"{place(refused.start())}: SQS would refuse the character U+{ord(refused[0]):04X}: remove it, or"
                    " encode the payload as your producer does"
                )
            if (size := message.size) > MAX_BYTES:
                raise InputError(
                    f"{place(0)}: SQS would refuse its {size:,} bytes. With the {NUMBER_DIGITS} digits that number a"
                    f" message, the limit is {MAX_BYTES:,}: remove it"
                )
            messages.append(message)
            sizes.append(NUMBER_DIGITS + size)
    if not messages:
        raise InputError(f"{path} holds no payload: put one on each line of a file, or in each file of a folder")
    mean = fmean(sizes)
    payloads = Payloads(
        path=str(path),
        sha256=hashlib.sha256(_packed(messages)).hexdigest(),
        count=len(messages),
        min_bytes=min(sizes),
        mean_bytes=round(mean, 3),
        max_bytes=max(sizes),
        variance=round(fmean((size - mean) ** 2 for size in sizes), 3),
    )
    return payloads, tuple(messages)


def _messages_in(path: Path, *, whole: bool) -> Iterator[tuple[Callable[[int], str], Payload]]:
    """Yield each payload with a function that says where its nth character is in the file.

    `whole` is whether the file holds one body, and not one on each line.
    """
    content = _decoded(path)

    def place(start: int, offset: int) -> str:
        return _place(path, content[: start + offset])

    def in_envelope(start: int, number: int, _: int) -> str:
        return f"{place(start, 0) if start else path}, record {number}"

    for start, text in [(0, content.rstrip("\r\n"))] if whole or records_in(content) else _lines(path, content):
        records = records_in(text) or []
        for number, record in enumerate(records, 1):
            try:
                yield partial(in_envelope, start, number), payload_of(record)
            except ValueError as error:
                raise InputError(f"{in_envelope(start, number, 0)}: {error}") from None
        if not records and text.strip():
            yield partial(place, start), Payload(text, {})


def _decoded(path: Path) -> str:
    """The file's text. UTF-16 with a byte order mark is accepted, since Windows PowerShell saves that."""
    content = path.read_bytes()
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        place = _place(path, error.object[: error.start].decode(encoding, errors="replace"))
    raise InputError(f"{place}: SQS would refuse it, as it is not UTF-8 text: save it as UTF-8")


def _lines(path: Path, content: str) -> Iterator[tuple[int, str]]:
    """Each line with its offset. Any line may start with a byte order mark, if files were concatenated."""
    if (first := _LINE.search(content.lstrip())) and _OPEN_JSON.fullmatch(first[0]):
        raise InputError(
            f"{path} holds JSON that spans several lines, and each line would be sent alone: put one payload on each"
            " line (as `jq -c` does), or in each file of a folder"
        )
    return ((line.start(), line[0].removeprefix("\ufeff")) for line in _LINE.finditer(content))


def _place(path: Path, before: str) -> str:
    return f"{path}, line {sum(1 for _ in _LINE_END.finditer(before)) + 1}"


def _packed(messages: Sequence[Payload]) -> bytes:
    return json.dumps([each if each.attributes else each.body for each in messages], ensure_ascii=False).encode()

"""Messages as SQS hands them out: in a Lambda event, or in the reply to `aws sqs receive-message`.

The two spell the same fields, one with a small first letter and the other with a capital.
"""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Attributes = dict[str, dict[str, str]]  # as SendMessage takes them

_MAX_ATTRIBUTES = 10  # SQS's limit
_MARK = re.compile(r'"(?:[rR]eceiptHandle|aws:sqs)"')
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


class Payload(NamedTuple):
    body: str
    attributes: Attributes

    @property
    def size(self) -> int:
        """The message's size as SQS counts it, for its limit and for its bill."""
        size = len(self.body.encode())
        for name, fields in self.attributes.items():
            size += len(f"{name}{fields['DataType']}{fields.get('StringValue', '')}".encode())
            size += len(base64.b64decode(fields.get("BinaryValue", ""), validate=True))
        return size


def records_in(text: str) -> list[dict[str, Any]] | None:
    """The SQS records in the text, or None unless all of it is envelopes, lists of records or single records."""
    if not _MARK.search(text):
        return None
    try:
        records = [record for document in _documents(text) for record in _listed(document)]
    except (ValueError, RecursionError):
        return None
    return [_capitalised(record) for record in records] if records and all(map(_is_from_sqs, records)) else None


def payload_of(record: dict[str, Any]) -> Payload:
    """A record's body and attributes. A ValueError never quotes the record, which is private."""
    if not isinstance(body := record.get("Body"), str):
        raise ValueError("its body is missing, or is not a string")
    try:
        attributes = {name: _attribute(fields) for name, fields in (record.get("MessageAttributes") or {}).items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError("a message attribute lacks its data type, or a value of that type") from None
    if len(attributes) > _MAX_ATTRIBUTES:
        raise ValueError(f"it has more than SQS's limit of {_MAX_ATTRIBUTES} message attributes")
    return Payload(body, attributes)


def _documents(text: str) -> Iterator[Any]:
    """Several replies may have been appended to one file."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        yield document


def _listed(document: Any) -> list[Any]:
    inner = document.get("Records", document.get("Messages")) if isinstance(document, dict) else document
    return inner if isinstance(inner, list) else [document]


def _is_from_sqs(record: Any) -> bool:
    """A notification from S3 has `Records` too, and is a body like any other."""
    fields = _capitalised(record) if isinstance(record, dict) else {}
    return fields.get("EventSource") == "aws:sqs" or {"ReceiptHandle", "Body"} <= fields.keys()


def _attribute(given: dict[str, Any]) -> dict[str, str]:
    fields = _capitalised(given)
    key = "BinaryValue" if fields["DataType"].startswith("Binary") else "StringValue"
    if not (base64.b64decode(fields[key], validate=True) if key == "BinaryValue" else fields[key].encode()):
        raise ValueError
    return {"DataType": fields["DataType"], key: fields[key]}


def _capitalised(fields: dict[str, Any]) -> dict[str, Any]:
    return {name[:1].upper() + name[1:]: value for name, value in fields.items()}

"""The mappings in a file or folder of infrastructure code."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from experiment.errors import InputError
from experiment.infrastructure.cloudformation import assembly_mappings, template_mappings
from experiment.infrastructure.documents import FORMATS, read_document
from experiment.infrastructure.mapping import (
    FoundMapping,
    FunctionResource,
    MappingResource,
    Part,
    Reservation,
    Skipped,
    Unknown,
    Unresolved,
    one_line,
)
from experiment.infrastructure.names import Names
from experiment.infrastructure.reply import reply_mappings
from experiment.infrastructure.terraform import terraform_mappings
from experiment.plan.plans import CheckTable

_MAX_LISTED = 20

_SERVERLESS = (
    "this is the Serverless Framework's own file; run `serverless package`, and give"
    " .serverless/cloudformation-template-update-stack.json"
)
_SHOW_PLAN = "run `terraform plan -out=tfplan` and `terraform show -json tfplan > plan.json`, and give plan.json"
# Formats that cannot be read, recognised by file name or by a top-level key, with advice on converting each.
_OTHER_NAMES = {
    r"serverless\.(ya?ml|ts|js)": _SERVERLESS,
    r".*\.(tf|tf\.json|tofu)": f"this is Terraform's source; {_SHOW_PLAN}",
    r"(.*\.)?tfplan": "this is Terraform's binary plan; give what `terraform show -json` prints for it",
    r"cdk\.json": "this is a CDK app; run `cdk synth`, and give the cdk.out folder",
}
_OTHER_KEYS = {
    "service": _SERVERLESS,
    "terraform_version": "this is Terraform's raw state; run `terraform show -json > state.json`, and give state.json",
    "TemplateBody": "this is the whole reply of `aws cloudformation get-template`; add --query TemplateBody to that,"
    " with --output text if the template is YAML",
}


class Infrastructure:
    """Infrastructure code, read once. A mapping's values are resolved on demand, by one thread at a time."""

    def __init__(self, path: Path, parameters: dict[str, str], *, spare_parameters: bool = False) -> None:
        """With `spare_parameters`, a parameter that the file does not declare is ignored instead of refused."""
        self.path = path
        with _explained(str(path)):
            parts = _parts(path, parameters, spare_parameters)
        self.mappings = [part for part in parts if isinstance(part, MappingResource)]
        self.functions = [part for part in parts if isinstance(part, FunctionResource)]
        self._skipped = [part for part in parts if isinstance(part, Skipped)]

    @cached_property
    def remarks(self) -> tuple[str, ...]:
        """Whole sentences on the parts that could not be read."""
        unread = [part for part in self._skipped if part.deployed]
        remarks = [f"Any mapping in {one.id} was not judged, because {one.reason}." for one in unread[:_MAX_LISTED]]
        if len(unread) > _MAX_LISTED:
            remarks.append(f"{len(unread) - _MAX_LISTED:,} more parts could not be read or judged either.")
        return tuple(map(one_line, remarks))

    def chosen(self, wanted: CheckTable) -> MappingResource:
        """The mapping that `resource` names or, failing that, the best match by function and queue name."""
        with _explained(str(self.path)):
            named = _named([*self.mappings, *self._skipped], wanted.resource)
            found = [part for part in named if isinstance(part, MappingResource)]
            by_names = bool(wanted.function or wanted.queue)
            if by_names and (len(found) != 1 or not wanted.resource):
                found = self._most_like(wanted, found or self.mappings)
            if len(found) == 1:
                return found[0]
            skipped = [part for part in named if isinstance(part, Skipped)]
            if not found and skipped and (wanted.resource or not by_names):
                raise InputError("; ".join(f"{part.id}: {part.reason}" for part in skipped[:_MAX_LISTED]))
            if not self.mappings:
                raise InputError("it deploys no event source mapping that reads from SQS")
            raise InputError(_not_one(wanted, found, self.mappings))

    def found(self, mapping: MappingResource, reservation: Reservation | None = None) -> FoundMapping:
        """Resolve the mapping's values. A given `reservation` replaces the file's reserved concurrency."""
        with _explained(f"{self.path}: {mapping.id}"):
            found = mapping.found()
            try:
                reservation = reservation or mapping.reservation()
            except Unresolved as error:
                raise InputError(
                    f"{error}. You can also give --reserved-concurrency N, or none, or put reserved_concurrency in"
                    " the plan's [check] table"
                ) from error
        return found._replace(id=one_line(found.id), reservation=reservation, remarks=self.remarks)

    def reserved(self, function: FunctionResource) -> int | Unknown | None:
        try:
            with _explained(function.id):
                return function.reserved()
        except InputError as error:
            return Unknown(str(error))

    def _most_like(self, wanted: CheckTable, among: list[MappingResource]) -> list[MappingResource]:
        names = self._names
        scores = [(names[one.id].likeness(wanted.function, wanted.queue), one) for one in among if one.id in names]
        best = max((score for score, _ in scores), default=0)
        return [one for score, one in scores if score == best > 0]

    @cached_property
    def _names(self) -> dict[str, Names]:
        names = {}
        for mapping in self.mappings:
            with suppress(InputError), _explained(mapping.id):
                names[mapping.id] = mapping.names()
        return names


@contextmanager
def _explained(where: str) -> Iterator[None]:
    """Turn a failure into a one-line `InputError`. Its cause is dropped, as the log would print that unsanitised."""
    try:
        yield
    except InputError as error:
        message = str(error).removeprefix(f"{where}: ")
    except OSError as error:
        where, message = str(error.filename or where), str(error.strerror)
    except RecursionError:
        message = "a value or a nested stack refers to itself, or is nested too deeply"
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        message = f"a part of it has the wrong shape ({str(error)[:100]}); try cfn-lint or `terraform validate`"
    else:
        return
    raise InputError(one_line(f"{where}: {message}")) from None


def _parts(path: Path, parameters: dict[str, str], spare: bool) -> Sequence[Part]:
    if path.is_dir():
        if not (path / "manifest.json").exists():
            advice = _conversion(sorted(file.name for file in path.iterdir())) or FORMATS
            raise InputError(f"this folder has no manifest.json, so `cdk synth` did not write it; {advice}")
        return assembly_mappings(path, parameters, spare)
    try:
        document = read_document(path)
    except InputError as error:
        raise InputError(_conversion([path.name]) or str(error)) from error
    if "Resources" in document:
        return template_mappings(path, document, parameters, spare)
    if not document.keys() & {"format_version", "UUID", "EventSourceMappings"}:
        by_key = next((advice for key, advice in _OTHER_KEYS.items() if key in document), FORMATS)
        raise InputError(_conversion([path.name]) or by_key)
    if parameters and not spare:
        raise InputError("--parameter is for CloudFormation; give Terraform its variables when it plans")
    return terraform_mappings(document) if "format_version" in document else reply_mappings(document)


def _conversion(names: list[str]) -> str | None:
    return next((advice for kind, advice in _OTHER_NAMES.items() for name in names if re.fullmatch(kind, name)), None)


def _named(parts: list[MappingResource | Skipped], wanted: str | None) -> list[MappingResource | Skipped]:
    """The parts that `wanted` names in full or by whole segments, so that `Orders` never matches `OrdersRetry`."""
    if not wanted:
        return parts
    piece = re.compile(rf"(^|[/.]){re.escape(wanted.strip())}($|[/.\[:])")
    return [part for part in parts if wanted in (part.id, one_line(part.id))] or [
        part for part in parts if any(map(piece.search, (part.id, part.path)))
    ]


def _not_one(wanted: CheckTable, found: list[MappingResource], every: list[MappingResource]) -> str:
    stated = wanted.model_dump(include={"resource", "function", "queue"}, exclude_none=True)
    asked = ", ".join(f"{key} {name[:200]!r}" for key, name in stated.items())
    problem = f"{asked} names {len(found) or 'no'} mappings" if stated else "it has several mappings"
    names = [mapping.id for mapping in found or every]
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return (
        f"{problem}; give --resource (or resource, in the plan's [check] table) a name that only one has, or one of"
        f" {', '.join(names[:_MAX_LISTED])}{more}"
    )

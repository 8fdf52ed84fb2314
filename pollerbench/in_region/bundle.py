"""The build's source: the running pollerbench as a wheel, pinned versions, the options, and the run's plan and record.

The run folder's plan and record stand alone: traffic files, a live mapping and a measured run are resolved in them.
Only payloads, which no run folder holds, are added.
"""

import base64
import hashlib
import io
import re
import zipfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from experiment.store.folder import RunFolder
from experiment.store.runner import CONSTRAINTS
from pollerbench import PACKAGES
from pollerbench.in_region.protocol import INPUTS, ORDER, RunnerOrder

_ROOT = Path(__file__).parents[2]
_PIN = re.compile(r"[a-z\d][a-z\d-]*==(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: pollerbench\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def make_bundle(folder: RunFolder, arguments: list[str], timeout_minutes: int) -> bytes:
    order = RunnerOrder(run_id=folder.record.run_id, arguments=arguments, timeout_minutes=timeout_minutes)
    inputs = {f"{INPUTS}/{name}": (folder.path / name).read_bytes() for name in ("plan.toml", "run.json")}
    payloads = {trial.payloads for trial in folder.plan.trials if trial.payloads}
    inputs |= {f"{INPUTS}/{each.packed_name}": each.pack() for each in payloads}
    name = f"pollerbench-{metadata.version('pollerbench')}"
    own = {f"{name}-py3-none-any.whl": _wheel(name), CONSTRAINTS: _pins(), ORDER: order.model_dump_json().encode()}
    return _zipped({**inputs, **own})


def _wheel(name: str) -> bytes:
    """Build a wheel from the files that are running, which works for an editable install as for any other."""
    paths = (path for package in PACKAGES for path in sorted((_ROOT / package).rglob("*")) if path.is_file())
    names = (path.relative_to(_ROOT).as_posix() for path in paths)
    files = {each: (_ROOT / each).read_bytes() for each in names if not re.search(r"/(__pycache__/|\.)", each)}
    info = f"{name}.dist-info"
    files[f"{info}/METADATA"] = (metadata.distribution("pollerbench").read_text("METADATA") or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL
    record = [f"{path},sha256={_digest(content)},{len(content)}\n" for path, content in files.items()]
    return _zipped(files | {f"{info}/RECORD": "".join([*record, f"{info}/RECORD,,\n"]).encode()})


def _pins() -> bytes:
    """Return pip constraints that pin every installed package to its version on this machine.

    Constraints bind only what pip installs anyway, so this machine's platform and other packages do no harm.
    """
    versions: dict[str, str] = {}
    for found in metadata.distributions():
        described = found.metadata
        name, version = (described.get_all(field, [""])[0] for field in ("Name", "Version"))
        versions.setdefault(re.sub(r"[-_.]+", "-", name).lower(), version.partition("+")[0])  # no index has "+local"
    pins = sorted(f"{name}=={version}" for name, version in versions.items() if name != "pollerbench")
    return "".join(f"{pin}\n" for pin in pins if _PIN.fullmatch(pin)).encode()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()

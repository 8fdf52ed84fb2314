"""The names of AWS's behaviours, and how an answer says that it rests on a calibration of them."""

from analysis.reports.wording import bare, listed, mid_sentence
from experiment.calibration import KEYS, Calibration
from experiment.plan.units import KB

BEHAVIOURS = {
    "slots": "Invocations at once",
    "polls": "Polls a second",
    "bandwidth": "Data a second",
    "fill": "Messages in a poll",
    "overhead": "Time between batches",
    "cold_start": "Cold start",
    "idle_poll": "Time between idle polls",
    "disorder": "Delivery out of order",
    "ramp": "Pollers added a minute",
    "scale_every": "Time between scaling steps",
    "scale_lag": "Time before scaling starts",
    "scale_down": "Pollers removed a minute",
    "default_ramp": "Concurrency added a minute in default mode",
}


def spelled(key: str, value: float) -> str:
    """The value of a behaviour, with its unit if it is a time or a size."""
    if key == "bandwidth":
        return f"{bare(value / KB)} KB"
    if KEYS[key].metadata["bounds"][2] == " seconds" or key == "disorder":
        return f"{bare(1000 * value)} ms" if 0 < value < 0.5 else f"{bare(value)} s"
    return bare(value)


def source(calibration: Calibration) -> str:
    """A clause, which says where the figures come from."""
    if calibration.evidence == "emulated":
        return f"the calibration of {calibration.date} ran on an emulator, and says nothing about AWS"
    return f"the pollers behave as they were measured on AWS, in {calibration.region} on {calibration.date}"


def doubts(calibration: Calibration | None) -> list[str]:
    """Sentences about what the calibration leaves open, and what the answer does about that."""
    if calibration is None:
        return []
    found = []
    if allowance := calibration.allowance:
        error = calibration.prediction_error
        why = "it was not tested on a spike" if error is None else f"its test spike was {error:.0%} off the prediction"
        if calibration.lacking:
            why = f"it has no figure for {listed(calibration.lacking)}"
        elif error is not None and error < allowance:
            why = "in some of its trials the mapping behaved in a way that the simulation cannot reproduce"
        found.append(
            f"The calibration is unconfirmed, because {why}. So {allowance:.0%} is added to the cautious estimate of"
            " the message age."
        )
    bounded = [key for key in calibration.unmeasured if key in calibration.behaviours]
    if absent := [key for key in calibration.unmeasured if key not in bounded]:
        found.append(f"The calibration did not measure {_names(absent)}, so the usual assumptions stand.")
    if bounded:
        found.append(f"The calibration has only bounds for {_names(bounded)}, so the worse bound is taken.")
    return found


def _names(keys: list[str]) -> str:
    return listed((f"{mid_sentence(BEHAVIOURS[key])} ({key})" for key in keys), None)

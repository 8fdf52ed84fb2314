"""What the client and the host tell each other. Both run one version, unless the user upgrades before `resume`."""

from pydantic import BaseModel

from experiment.errors import Exit

ORDER, INPUTS = "order.json", "inputs"  # in the bundle
SHOWN = "| "  # starts each line of the build's log that is for the user


class RunnerOrder(BaseModel):
    run_id: str
    arguments: list[str]  # options of `run`
    timeout_minutes: int  # the timeout that was requested for the build


class RunnerResult(BaseModel):
    finished: bool  # the command came to its end, so the folder is as a direct run would leave it
    errors: dict[str, Exit] = {}

    @classmethod
    def failed(cls, sentence: str) -> "RunnerResult":
        return cls(finished=False, errors={sentence: Exit.AWS_FAILED})

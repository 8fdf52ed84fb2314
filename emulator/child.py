"""Run the emulator as a child process."""

import json
import os
import select

from emulator.settings import parse_settings
from experiment.children import Child
from experiment.errors import AwsError, InputError

START_DEADLINE_S = 120


class Emulator(Child):
    def __init__(self, pairs: list[str], port: int = 0) -> None:
        """Start the emulator without waiting, so that it loads while the caller does. Port 0 picks a free port."""
        parse_settings(pairs)
        env = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "BOTO", "MOTO_"))}
        env |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull)
        env["AWS_EC2_METADATA_DISABLED"] = "true"
        super().__init__("emulator", str(port), *pairs, env=env)

    def wait_for_port(self) -> int:
        """Block until the emulator is serving, and return its port. Call this only once: the port is printed once."""
        if not select.select([self.stdout], [], [], START_DEADLINE_S)[0]:
            raise AwsError(f"the emulator did not start in {START_DEADLINE_S} s: try again on a quieter machine")
        line = self.stdout.readline()
        if not line:
            raise AwsError(f"the emulator ended as it started ({self.ending()})")
        greeting = json.loads(line)
        if "refused" in greeting:
            raise InputError(greeting["refused"])
        return int(greeting["port"])

"""The running model, kept in step with the wall clock and with the control plane."""

import time

from emulator.model.function import Function
from emulator.model.logs import LogGroup
from emulator.model.mapping import Mapping
from emulator.model.queue import Queue
from emulator.model.world import World
from emulator.server.inventory import Inventory
from emulator.settings import Settings


class EmulatedAccount:
    def __init__(self, settings: Settings) -> None:
        self.world = World(settings, time.time())
        self.inventory = Inventory()
        self.queues: dict[str, Queue] = {}
        self.log_groups: dict[str, LogGroup] = {}
        self._functions: dict[str, Function] = {}
        self._mappings: dict[str, Mapping] = {}

    def catch_up(self) -> None:
        """Advance the model to now. Events keep their own times however late they run, so a busy host skews nothing."""
        self.world.advance(time.time())

    def match(self, inventory: Inventory) -> None:
        self.catch_up()
        before, self.inventory = self.inventory, inventory
        self.log_groups = {name: self._log_group(name) for name in inventory.log_groups}
        self._match_queues()
        self._match_functions()
        self._match_mappings(before)

    def _log_group(self, name: str) -> LogGroup:
        """Return the named log group. If the account lacks it, return a detached one, whose lines are lost."""
        return self.log_groups.get(name) or LogGroup(self.world, name)

    def _match_queues(self) -> None:
        specs = self.inventory.queues
        for name in self.queues.keys() - specs.keys():
            self.queues.pop(name).deleted = True
        for name in specs.keys() - self.queues.keys():
            self.queues[name] = Queue(self.world, name, fifo=specs[name].fifo)
        for name, spec in specs.items():
            queue, redrive = self.queues[name], spec.redrive
            queue.visibility_timeout, queue.delay = spec.visibility_timeout, spec.delay
            queue.redrive = (self.queues[redrive[0]], redrive[1]) if redrive and redrive[0] in specs else None

    def _match_functions(self) -> None:
        specs = self.inventory.functions
        for name in self._functions.keys() - specs.keys():
            self._functions.pop(name).reserve(None)
        for name, spec in specs.items():
            logs = self._log_group(f"/aws/lambda/{name}")
            if name not in self._functions:
                self._functions[name] = Function(self.world, spec.code, spec.timeout, logs)
            function = self._functions[name]
            function.code, function.timeout, function.logs = spec.code, spec.timeout, logs
            function.reserve(spec.reserved)

    def _match_mappings(self, before: Inventory) -> None:
        specs = {
            uuid: spec
            for uuid, spec in self.inventory.mappings.items()
            if spec.queue in self.queues and spec.function in self._functions
        }
        for uuid in self._mappings.keys() - specs.keys():
            self._mappings.pop(uuid).stop(deleted=True)
        for uuid, spec in specs.items():
            if uuid in self._mappings:
                if spec == before.mappings[uuid]:
                    continue
                self._mappings[uuid].stop()
            mapping = Mapping(self.world, uuid, self.queues[spec.queue], self._functions[spec.function], spec.config)
            self._mappings[uuid] = mapping
            if spec.polling:
                mapping.start()

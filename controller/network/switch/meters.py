"""Our meters on one switch. A meter has no cookie, so ours are told apart by their ids."""

import logging
from collections.abc import Hashable

from controller.network.openflow import messages
from controller.network.openflow.channel import Channel, Refusal
from controller.network.switch.inventory import Inventory

log = logging.getLogger(__name__)
FIRST_ID = 0x8000  # or the middle of the switch's range, if that is lower


class Meters:
    def __init__(self, dpid: int, channel: Channel, found: Inventory) -> None:
        self.changed = False
        self._dpid, self._channel = dpid, channel
        count = found.meters
        self._range = range(min(FIRST_ID, count // 2 + 1), count)
        self._others = found.others_meters
        self._found = {
            meter: rate
            for meter, rate in found.meter_rates.items()
            if meter in self._range and meter not in self._others
        }
        self._ids: dict[Hashable, int] = {}
        self._rates = dict(self._found)
        self._room = len(self._range)

    def adopt(self, purpose: Hashable, meter: int) -> int:
        """Keep a meter that one of our entries was found to use. Returns its rate."""
        if meter in self._found:
            self._ids[purpose] = meter
        return self._rates.get(meter, 0)

    def delete_orphans(self) -> None:
        for meter in (self._found.keys() & self._rates.keys()) - set(self._ids.values()):
            self._delete(meter)

    def provide(self, purpose: Hashable, rate: int, burst: int) -> int:
        """The id of a meter with this rate, or 0 if the switch has none to give."""
        meter = self._ids.get(purpose) or self._free_id()
        if meter and self._rates.get(meter) != rate:
            message = messages.set_meter(meter, rate, burst, exists=meter in self._rates)
            self._channel.send(message, on_refusal=lambda why: self._refused(purpose, why))
            self._channel.barrier()
            self._ids[purpose], self._rates[meter] = meter, rate
        return meter

    def release(self, purpose: Hashable) -> None:
        """Deleting a meter deletes the entries that still use it."""
        if meter := self._ids.pop(purpose, 0):
            self._delete(meter)

    def _delete(self, meter: int) -> None:
        del self._rates[meter]
        self._channel.send(messages.delete_meter(meter))

    def _free_id(self) -> int:
        if len(self._rates) >= self._room:
            return 0
        free = (n for n in self._range if n not in self._rates and n not in self._others)
        return next(free, 0)

    def _refused(self, purpose: Hashable, refusal: Refusal) -> None:
        log.warning("Switch %x refused a meter: %s", self._dpid, refusal)
        self.release(purpose)
        self._room, self.changed = len(self._rates), True

"""The messages that the broker still keeps for us. Each is acknowledged once it is dealt with.

A broker sends only so many before it waits. Lists and keys come without a QoS, and so pass them.
"""

from collections import OrderedDict
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage
from paho.mqtt.enums import MQTTErrorCode

# Half of what Mosquitto sends by default.
_CROWD = 10


class Acknowledgements:
    """`confirm` may be called by any thread, and the rest by the one that reads."""

    def __init__(self, send: Callable[[MQTTMessage], MQTTErrorCode]) -> None:
        self._send = send
        self._owed: OrderedDict[int, MQTTMessage] = OrderedDict()
        self._released: set[int] = set()
        self._had_once: set[int] = set()
        self.with_program: dict[int, MQTTMessage] = {}
        """By id, those that the program is to acknowledge itself."""

    def reset(self, *, resumed: bool) -> None:
        """On a new connection, the broker sends again whatever it still waits for."""
        self._owed.clear()
        self._released.clear()
        if not resumed:
            self._had_once.clear()

    def owe(self, message: MQTTMessage) -> MQTTMessage:
        """Return it as it first arrived: paho reads a packet again after a callback has raised."""
        if not message.qos:
            return message
        if not message.dup:
            self._had_once.discard(message.mid)
        return self._owed.setdefault(message.mid, message)

    def is_crowded(self) -> bool:
        return len(self._owed) >= _CROWD

    def is_repeat(self, message: MQTTMessage) -> bool:
        """Whether it has QoS 2, and is back only because its acknowledgement was lost."""
        return message.qos == 2 and message.mid in self._had_once

    def release(self, message: MQTTMessage, *, in_order: bool) -> None:
        """MQTT wants the order of arrival, which a program that acknowledges sees to itself."""
        mid = message.mid
        if message.qos == 2:
            self._had_once.add(mid)
        # One that was held over a reconnection is not the one that now has its id.
        if self._owed.get(mid) is not message or mid in self.with_program:
            return
        if not in_order:
            self._pay(mid)
            return
        self._released.add(mid)
        while (first := next(iter(self._owed), None)) in self._released:
            self._released.remove(first)
            self._pay(first)

    def confirm(self, mid: int) -> MQTTErrorCode:
        """The program's own acknowledgement."""
        if self.with_program.pop(mid, None) is None:
            return MQTTErrorCode.MQTT_ERR_SUCCESS
        return self._pay(mid)

    def _pay(self, mid: int) -> MQTTErrorCode:
        message = self._owed.pop(mid, None)
        return self._send(message) if message else MQTTErrorCode.MQTT_ERR_SUCCESS

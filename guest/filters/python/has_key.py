"""An evq filter plugin that accepts the events whose payload has a key."""

import json

from wit_world import exports
from wit_world.exports.plugin import Event


class Plugin(exports.Plugin):
    key: str = ""

    def configure(self, config: str) -> list[str]:
        Plugin.key = config
        return []

    def accept(self, event: Event) -> bool:
        payload = json.loads(event.payload)
        return isinstance(payload, dict) and Plugin.key in payload

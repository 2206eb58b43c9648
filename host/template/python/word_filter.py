"""An evq filter plugin that accepts the events whose payload contains a word.

pip install componentize-py
componentize-py -d wit -w filter componentize word_filter -o filter.wasm
evq watch --worker me --filter filter.wasm=urgent
"""

from wit_world import exports
from wit_world.exports.plugin import Event


class Plugin(exports.Plugin):
    word: str = ""

    def configure(self, config: str) -> list[str]:
        """Takes the text after `=`, and returns the types to see, such as `task.*`."""
        Plugin.word = config
        return []

    def accept(self, event: Event) -> bool:
        """The payload is JSON text."""
        return Plugin.word in event.payload

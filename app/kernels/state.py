"""What outlives a pass on the device: the cache, the tables of angles and the chosen tokens."""

from heedmap.kernels.device import Device
from heedmap.kernels.records import BufferView
from heedmap.model.config import Config
from heedmap.model.rope import rotation_tables
from heedmap.ops.batch import MOST_CHOICES, cache_room

_LEAST_POSITIONS = 256


class DeviceState:
    def __init__(self, device: Device, config: Config) -> None:
        self.config = config
        self.positions = 0
        self.cache: list[BufferView] = []  # for each layer: [position, key or value head, head_dim]
        # For each recurrent layer, as delta_rule.wgsl has them.
        self.delta_inputs: list[BufferView] = []
        self.delta_states: list[BufferView] = []
        self.choices = device.allocate(4 * MOST_CHOICES)
        tables = rotation_tables(config)
        self.rotations = {rope: device.upload(table) for rope, table in tables.items()}
        self._device = device

    def grow(self, positions: int) -> None:
        """Grow the cache until it holds this many positions, and keep what it held."""
        config = self.config
        positions = max(_LEAST_POSITIONS, cache_room(positions))
        size = 4 * 2 * config.key_width * positions
        self.cache = self._grown(self.cache, len(config.attention), size)
        if net := config.recurrent:
            inputs = 4 * positions * net.input_width
            states = 4 * net.heads * (1 + net.saved_states(positions) * net.key_dim * net.value_dim)
            self.delta_inputs = self._grown(self.delta_inputs, len(net.layers), inputs)
            self.delta_states = self._grown(self.delta_states, len(net.layers), states)
        self.positions = positions

    def _grown(self, held: list[BufferView], count: int, size: int) -> list[BufferView]:
        # After a growth that ran out of memory midway, some are larger already.
        if held and held[0].size >= size:
            return held
        larger = [self._device.allocate(size) for _ in range(count)]
        if held:
            self._device.copy(zip(held, larger, strict=True))
        return larger

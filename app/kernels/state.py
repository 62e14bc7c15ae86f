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
        self.choices = device.allocate(4 * MOST_CHOICES)
        tables = rotation_tables(config)
        self.rotations = {rope: device.upload(table) for rope, table in tables.items()}
        self._device = device

    def grow(self, positions: int) -> None:
        """Grow the cache until it holds this many positions, and keep what it held."""
        config = self.config
        positions = max(_LEAST_POSITIONS, cache_room(positions))
        size = 4 * 2 * config.key_width * positions
        larger = [self._device.allocate(size) for _ in range(config.layers)]
        if self.cache:
            self._device.copy(zip(self.cache, larger, strict=True))
        self.cache, self.positions = larger, positions

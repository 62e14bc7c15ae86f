"""What outlives a pass on the device: the cache, the table of angles and the last chosen token."""

from app.kernels.device import Device
from app.kernels.records import View
from app.model.config import Config
from app.model.rope import rotation_table

_LEAST_POSITIONS = 256


class State:
    def __init__(self, device: Device, config: Config) -> None:
        self.config = config
        self.positions = 0
        self.cache: list[View] = []  # for each layer: [position, key or value head, head_size]
        self.choice = device.allocate(4)
        self.rotations = None
        if rope := config.attention[0].rope:
            table = rotation_table(rope, config.token_limit)
            self.rotations = device.upload(table)
        self._device = device

    def grow(self, positions: int) -> None:
        """Double the cache until it holds this many positions, and keep what it held."""
        config = self.config
        positions = max(_LEAST_POSITIONS, 1 << (positions - 1).bit_length())
        size = 4 * 2 * config.key_width * positions
        larger = [self._device.allocate(size) for _ in range(config.layers)]
        if self.cache:
            self._device.copy(zip(self.cache, larger, strict=True))
        self.cache, self.positions = larger, positions

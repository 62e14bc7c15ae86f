"""Noting dispatches: of kernels that work element by element, of sums, and of multiplies."""

from collections.abc import Iterator, Mapping

from heedmap.kernels.device import round_up
from heedmap.kernels.multiply import multiply
from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.resident import Linear
from heedmap.kernels.scratch import TILE, Rows, Scratch
from heedmap.kernels.source import Constants
from heedmap.ops.buffers import BufferPool

LANES = 64
_GRID_SIDE = 32_768
_ROWS_IN_A_RUN = 32
# About this many of a multiply's workgroups run at once. WebGPU does not tell the number of cores.
_RUNNING_TILES = {"discrete": 792, "integrated": 64, "other": 64, "software": 8}
_LEAST_SPLIT_TERMS = 64
_LONG_SPLIT_TERMS = 512


class Launcher:
    """Lists the dispatches of a backward pass.

    `most_flops` is the most work that one dispatch should hold.
    """

    def __init__(self, space: Scratch, pool: BufferPool[BufferView], most_flops: int) -> None:
        self.space = space
        self.most_flops = most_flops
        self.dispatches: list[Dispatch] = []
        self._pool = pool
        pool.start_plan()

    def rows(self, count: int, columns: int, blocked: bool = False) -> Rows:
        """With room for whole tiles. If `blocked`, it may be too large for one binding."""
        step, limit = round_up(count, TILE), self.space.device.binding_limit
        if blocked and 4 * step * columns > limit:
            step = rows_within(limit, columns)
        return self._pool.lend(
            4 * step * columns,
            -(-count // step),
            lambda blocks: Rows(tuple(blocks), count, columns, step),
        )

    def launch(
        self,
        name: str,
        constants: Constants,
        params: Mapping[str, float],
        views: Mapping[str, BufferView],
        grid: tuple[int, int, int],
        flops: int = 0,
    ) -> None:
        file = f"backward/{name}.wgsl"
        self.dispatches.append(
            self.space.dispatch(file, constants, params, views, grid, flops=flops)
        )

    def each(
        self,
        name: str,
        constants: Constants,
        params: Mapping[str, float],
        views: Mapping[str, BufferView],
        count: int,
    ) -> None:
        """A lane for each of so many elements, as in common/elements.wgsl."""
        groups = -(-count // LANES)
        folds = -(-groups // _GRID_SIDE)
        self.launch(name, constants, params, views, (-(-groups // folds), folds, 1))

    def sum_rows(
        self,
        source: BufferView,
        rows: range,
        quads: int,
        output: BufferView,
        adds: bool,
        run: int = 0,
    ) -> None:
        """A row of `output` for each run of `rows`, or for them all. No rows give zeros."""
        run = run or max(1, len(rows))
        params = {"first": rows.start, "end": rows.stop, "run": run, "quads": quads, "adds": adds}
        grid = (min(-(-quads // LANES), _GRID_SIDE), max(1, -(-len(rows) // run)), 1)
        self.launch("sum_rows", {}, params, {"input": source, "output": output}, grid)

    def sum_columns(self, rows: Rows, output: BufferView, adds: bool = True) -> None:
        """The sum of all rows, in rounds of short runs, so that no lane waits for many reads."""
        quads = rows.columns // 4
        for start, count in self.blocks(rows):
            source, added = rows.starting_at(start), adds or start > 0
            if count <= _ROWS_IN_A_RUN:
                self.sum_rows(source, range(count), quads, output, added)
                continue
            runs = self.rows(-(-count // _ROWS_IN_A_RUN), rows.columns)
            self.sum_rows(source, range(count), quads, runs.view, False, _ROWS_IN_A_RUN)
            self.sum_columns(runs, output, added)

    def multiply(self, rows: Rows, linear: Linear, output: Rows) -> None:
        """By the forward pass's own kernel."""
        for start, count in self.blocks(rows, output, row_flops=_row_flops(linear)):
            whole_tiles = round_up(count, TILE)
            source = Rows.within(rows.starting_at(start), whole_tiles, rows.columns)
            target = Rows.within(output.starting_at(start), whole_tiles, output.columns)
            self.dispatches += multiply(self.space, source, linear, target)

    def input_gradient(self, d: Rows, linear: Linear, output: Rows) -> None:
        """output = d × weights"""
        for start, count in self.blocks(d, output, row_flops=_row_flops(linear)):
            for slab in linear.slabs:
                params = {
                    "d_quads": d.columns // 4,
                    "first_quad": slab.first // 4,
                    "input_quads": linear.inputs // 4,
                    "row_octets": linear.row_octets,
                }
                views = {"d": d.starting_at(start), **slab.views}
                target = Rows.within(output.starting_at(start), count, linear.inputs)
                constants = {"format": slab.format}
                self._tiles(
                    "input_gradient", constants, params, views, target, slab.count, slab.first > 0
                )

    def weight_gradient(self, d: Rows, rows: Rows, gradient: Linear) -> None:
        """gradient += dᵀ × rows, and its bias += the sum of d's rows."""
        for start, count in self.blocks(d, rows, row_flops=_row_flops(gradient)):
            for slab in gradient.slabs:
                params = {
                    "d_quads": d.columns // 4,
                    "first_quad": slab.first // 4,
                    "input_quads": rows.columns // 4,
                }
                views = {"d": d.starting_at(start), "input": rows.starting_at(start)}
                target = Rows.within(slab.views["weights"], slab.count, 8 * gradient.row_octets)
                self._tiles("weight_gradient", {}, params, views, target, count, adds=True)
        if gradient.bias:
            self.sum_columns(d, gradient.bias)

    def blocks(self, *matrices: Rows, row_flops: int = 1) -> Iterator[tuple[int, int]]:
        """The start and the count of each run of rows that lies in one block of every matrix."""
        count = matrices[0].count
        most = max(TILE, 1 << (self.most_flops // row_flops).bit_length() >> 1)
        step = min([most, *(one.block_rows for one in matrices if len(one.blocks) > 1)])
        return ((start, min(step, count - start)) for start in range(0, count, step))

    def _tiles(
        self,
        name: str,
        constants: Constants,
        params: Mapping[str, float],
        views: Mapping[str, BufferView],
        output: Rows,
        terms: int,
        adds: bool,
    ) -> None:
        """A kernel built on common/tile.wgsl, whose sums have so many terms."""
        across, down = -(-output.columns // TILE), -(-output.count // TILE)
        splits = self._choose_splits(across * down, terms)
        quads = output.columns // 4
        params = {**params, "terms": terms, "output_rows": output.count, "output_quads": quads}
        parts = output if splits == 1 else self.rows(splits * output.count, output.columns)
        params["adds"] = adds and splits == 1
        flops = 2 * terms * output.count * output.columns
        views = {**views, "output": parts.view}
        self.launch(name, constants, params, views, (across, down, splits), flops)
        if splits > 1:
            self.sum_rows(parts.view, range(splits), output.count * quads, output.view, adds)

    def _choose_splits(self, tiles: int, terms: int) -> int:
        """Into how many parts each sum is split. Every part is written out and read again."""
        device = self.space.device
        running = _RUNNING_TILES[device.adapter.kind]
        to_fill = min(running // tiles, terms // _LEAST_SPLIT_TERMS)
        # A few long workgroups for each core finish unevenly, and leave most cores waiting.
        to_even_out = min(6 * running // tiles, terms // _LONG_SPLIT_TERMS)
        room = device.binding_limit // (8 * TILE * TILE * tiles)
        return max(1, min(max(to_fill, to_even_out), room))


def _row_flops(linear: Linear) -> int:
    return 2 * linear.inputs * linear.outputs


def rows_within(size: int, columns: int) -> int:
    """The most rows that fit, as a power of two, so that blocks of different matrices line up."""
    return max(TILE, 1 << (size // (4 * columns)).bit_length() >> 1)

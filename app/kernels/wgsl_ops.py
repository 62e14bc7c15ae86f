"""The operations of a pass in WGSL. They run nothing: each notes the dispatches that would."""

from heedmap.kernels.attending import AttentionKernels
from heedmap.kernels.device import round_up
from heedmap.kernels.multiply import Epilogue, multiply, normalise
from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.resident import Linear, Norm
from heedmap.kernels.scoring import Scoring
from heedmap.kernels.scratch import Rows, Scratch
from heedmap.kernels.source import Constants
from heedmap.kernels.state import DeviceState
from heedmap.kernels.tables import Shape, Tables, place_number
from heedmap.ops.sites import Site

_KEPT_QKV_BYTES = 32 << 20  # in one buffer


class WgslOps:
    def __init__(self, space: Scratch, state: DeviceState, shape: Shape) -> None:
        config = state.config
        self._space = space
        self._state = state
        self._config = config
        self._shape = shape
        self._head_norms: tuple[Norm, Norm] | None = None
        self.dispatches: list[Dispatch] = []

        # What the host writes before the pass.
        self.tables = Tables(space, shape, config)
        stream = space.rows("residual", shape.rows + shape.reference_rows, config.width)
        self.residual = Rows.within(stream.view, shape.rows, config.width)

        # What it may read afterwards.
        self.kept_qkv: list[Rows] = []
        self.sites: dict[Site, list[Rows]] = {}
        self.attention: BufferView | None = None
        self.scoring: Scoring | None = None

    def embed(self, embedding: Linear, positions: Linear | None) -> Rows:
        self._look_up(embedding, by_position=False)
        if positions:
            self._look_up(positions, by_position=True)
        return self.residual

    def resume(self) -> Rows:
        return self.residual

    def norm_project(self, residual: Rows, norm: Norm, linear: Linear) -> Rows:
        qkv = self._next_qkv()
        self.dispatches += multiply(self._space, residual, linear, qkv, "store", norm)
        return qkv

    def rotate_store(self, qkv: Rows, layer: int, head_norms: tuple[Norm, Norm] | None) -> Rows:
        self._head_norms = head_norms
        if not self._shape.is_step:  # A step rotates as it attends, which saves a dispatch.
            self.dispatches += self._attention_kernels(layer).rotate_batch(qkv)
        return qkv

    def attend(self, qkv: Rows, layer: int) -> Rows:
        config, kernels = self._config, self._attention_kernels(layer)
        attn_out = self._space.rows("attn_out", qkv.count, config.query_width)
        if not self._shape.is_step:
            self.dispatches += kernels.attend_batch(qkv, attn_out)
            return attn_out
        weights_at = config.layers * qkv.bytes
        size = weights_at + 4 * config.layers * config.heads * self._shape.context
        kept = self._space.scratch("kept of a step", size)
        self.kept_qkv.append(Rows.within(kept.part(layer * qkv.bytes), 1, qkv.columns))
        self.attention = kept.part(weights_at)
        self.dispatches += kernels.attend_step(qkv, attn_out, kept)
        return attn_out

    def project_add(self, rows: Rows, linear: Linear, residual: Rows) -> Rows:
        self.dispatches += multiply(self._space, rows, linear, residual, "add")
        return residual

    def project(self, rows: Rows, linear: Linear, post_norm: Norm | None) -> Rows:
        output = self._space.rows("block output", rows.count, linear.outputs)
        self.dispatches += multiply(self._space, rows, linear, output)
        if post_norm is None:
            return output
        normed = self._space.rows("normed", output.count, output.columns)
        self.dispatches.append(normalise(self._space, output, post_norm, normed))
        return normed

    def add(self, rows: Rows, residual: Rows) -> Rows:
        self._copy(rows, residual, "add")
        return residual

    def visit(self, site: Site, layer: int, rows: Rows) -> None:
        if site in self._shape.written:
            params = {"place": place_number(site, layer), "head_quads": self._config.head_dim // 4}
            views = {"writes": self.tables.writes, "values": self.tables.values}
            self._for_each_row("overwrite.wgsl", {}, params, views, rows)
        if site in self._shape.reads:
            kept = self._space.rows(f"{site} {layer}", rows.count, rows.columns)
            self.sites.setdefault(site, []).append(kept)
            self._copy(rows, kept, "store")

    def norm_activate(self, residual: Rows, norm: Norm, linear: Linear) -> Rows:
        config = self._config
        hidden = self._space.blocked_rows("hidden", residual.count, config.mlp_width)
        self.dispatches += multiply(self._space, residual, linear, hidden, config.activation, norm)
        return hidden

    def score(self, residual: Rows, norm: Norm, head: Linear) -> Rows:
        self.scoring = Scoring(self._space, self._shape, self.tables.picks, self._state.choices)
        self.dispatches += self.scoring.dispatches(residual, norm, head)
        return self.scoring.results

    def _attention_kernels(self, layer: int) -> AttentionKernels:
        rows = self.tables.rows
        return AttentionKernels(
            self._space, self._state, self._shape, rows, layer, self._head_norms
        )

    def _copy(self, rows: Rows, output: Rows, epilogue: Epilogue) -> None:
        self._for_each_row("copy.wgsl", {"epilogue": epilogue}, {}, {"input": rows.view}, output)

    def _for_each_row(
        self,
        file: str,
        constants: Constants,
        params: dict[str, int],
        views: dict[str, BufferView],
        output: Rows,
    ) -> None:
        params, views = params | {"row_quads": output.columns // 4}, views | {"output": output.view}
        about = f"[{output.count}, {output.columns}]", 2 * output.bytes
        grid = (output.count, 1, 1)
        self.dispatches.append(self._space.dispatch(file, constants, params, views, grid, *about))

    def _look_up(self, table: Linear, by_position: bool) -> None:
        residual = self.residual
        views = {"rows": self.tables.rows, "choices": self._state.choices, "output": residual.view}
        epilogue = "add" if by_position else "store"
        scale = 1 if by_position else self._config.embedding_scale
        sizes = {"width_quads": table.inputs // 4, "row_octets": table.row_octets}
        self.dispatches += (
            self._space.dispatch(
                "embed.wgsl",
                {"format": table.format, "by_position": by_position, "epilogue": epilogue},
                {**sizes, "first": slab.first, "count": slab.count, "scale": scale},
                views | slab.views,
                (residual.count, 1, 1),
                f"[{residual.count}, {table.inputs}] of [{slab.count}, {table.inputs}]",
                residual.bytes + residual.count * sum(table.row_bytes.values()),
            )
            for slab in table.slabs
        )

    def _next_qkv(self) -> Rows:
        """The host keeps the base sequence's queries and keys, so there each layer has its own."""
        count, columns = self._shape.rows, self._config.qkv_width
        if self._shape.is_step or not self._shape.store:
            return self._space.rows("qkv 0", count, columns)
        stride = round_up(4 * count * columns, 256)
        together = min(max(1, _KEPT_QKV_BYTES // stride), self._config.layers)
        number, place = divmod(len(self.kept_qkv), together)
        buffer = self._space.scratch(f"qkv {number}", together * stride)
        self.kept_qkv.append(Rows.within(buffer.part(place * stride, stride), count, columns))
        return self.kept_qkv[-1]

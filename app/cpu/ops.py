"""The operations of a pass, as steps of a plan. Their results exist once the plan has run."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.cpu import layout, steps
from heedmap.cpu.delta import DeltaSteps
from heedmap.cpu.memory import floats
from heedmap.cpu.plan import CompiledPlan
from heedmap.cpu.scoring import CompiledScoring
from heedmap.cpu.state import CompiledState
from heedmap.cpu.weights import NormVectors, Panels
from heedmap.model.table_rows import RowReader
from heedmap.ops.batch import Batch, Outputs
from heedmap.ops.protocol import GateActivation
from heedmap.ops.sites import Site, overwrite

_UNUSED = np.zeros(1, np.float32)


class CompiledOps:
    """Every layer uses the same few arrays, one for each kind of result."""

    def __init__(self, state: CompiledState, batch: Batch) -> None:
        self.plan = CompiledPlan(state.threads)
        self._state = state
        self._config = config = state.config
        self._batch = batch
        rows = batch.rows
        self._each_row = np.arange(rows, dtype=np.int64)
        self._tokens = np.empty(rows, np.int64)
        self._positions = np.empty(rows, np.int64)
        self._places = np.empty(rows, np.int64)
        self._caching = batch.store or batch.has_slots
        if batch.has_slots:
            state.threads.reserve(layout.slots_scratch(config.head_dim))
            self._blocks, self._slots = slot_blocks(state, batch), batch.slots.copy()
        else:
            self._blocks, self._hidden = _attention_tables(batch)

        reference = np.empty((0, config.width)) if batch.reference is None else batch.reference
        self._residual = floats(rows + len(reference), config.width)
        self._residual[rows:] = reference
        self._normed, self._output = floats(rows, config.width), floats(rows, config.width)
        self._attn_out = floats(rows, config.query_width)
        self._named: dict[tuple[str, int], Floats] = {}
        self._delta = DeltaSteps(state.delta, batch) if state.delta else None
        # A step's are few, and go to the host all at once.
        self._keeps_qkv = batch.is_step or (batch.store and not batch.take_qkv)
        layers = range(config.layers) if batch.layers is None else batch.layers
        self._is_empty = not layers
        # Those with softmax attention, numbered as `attend` is told them.
        self._layers = [config.number_in_kind(at) for at in layers if not config.is_recurrent(at)]
        self._qkv = floats(len(self._layers) if self._keeps_qkv else 1, rows, config.qkv_width)
        self._projected = 0
        # An odd number of cache lines apart, columns do not evict each other.
        self._own_keys = floats(
            config.key_width, 0 if self._caching else 16 * (rows // 16 | 1) + 32
        )
        self._weights = floats(len(self._layers), config.heads, state.room if batch.is_step else 0)
        self._scoring = CompiledScoring(config, batch) if batch.targets else None
        self._sites: dict[Site, list[Floats]] = {site: [] for site in batch.reads}
        self.take(batch)

    def take(self, batch: Batch) -> None:
        """Lets the plan serve this batch, which may differ in its tokens and their position."""
        config = self._config
        if batch is not self._batch and batch.has_slots:
            self._blocks[:], self._slots[:] = slot_blocks(self._state, batch), batch.slots
        elif batch is not self._batch:
            self._blocks[:] = _attention_tables(batch)[0]
        self._batch, self._places[:] = batch, batch.places
        tokens = batch.known_tokens(self._state.choices)
        self._tokens[:], self._positions[:] = tokens, batch.positions
        if self._delta:
            self._delta.take(batch)
        # The kernels check no index.
        ids = (*tokens.tolist(), *batch.targets, *batch.rivals)
        if not 0 <= min(ids) <= max(ids) < config.vocabulary:
            raise IndexError("A token is outside the vocabulary.")
        if (
            not self._is_empty
            and max(b.shared + len(b.tokens) for b in batch.branches) > config.token_limit
        ):
            raise IndexError("A position is past the model's limit.")

    def embed(self, embedding: Panels, positions: Panels | None) -> Floats:
        residual = self._residual[: self._batch.rows]
        steps.look_up(self.plan, self._tokens, embedding, residual, self._config.embedding_scale)
        if positions:
            self.add(steps.look_up(self.plan, self._positions, positions, self._output), residual)
        return residual

    def resume(self) -> Floats:
        residual = self._residual[: self._batch.rows]
        residual[:] = self._batch.residual
        return residual

    def norm_project(self, residual: Floats, norm: NormVectors, linear: Panels) -> Floats:
        normed = self._norm(residual, norm, self._normed)
        return steps.project(self.plan, normed, linear, self._next_qkv())

    def rotate_store(
        self, qkv: Floats, layer: int, head_norms: tuple[NormVectors, NormVectors] | None
    ) -> Floats:
        config, state, batch = self._config, self._state, self._batch
        rope = config.attention[layer].rope
        self.plan.add(
            "rotate_store",
            steps.row_tasks(batch.rows),
            qkv=qkv,
            positions=self._positions,
            places=self._places,
            rows=batch.rows,
            heads=config.heads,
            kv_heads=config.kv_heads,
            head_dim=config.head_dim,
            normed=head_norms is not None,
            epsilon=config.epsilon,
            query_gain=head_norms[0].gain if head_norms else _UNUSED,
            key_gain=head_norms[1].gain if head_norms else _UNUSED,
            no_bias=head_norms[0].bias if head_norms else _UNUSED,
            pairs=rope.size // 2 if rope else 0,
            rotations=state.rotations[rope] if rope else _UNUSED,
            caching=self._caching,
            room=state.room if self._caching else self._own_keys.shape[1],
            keys=state.keys[layer] if self._caching else self._own_keys,
            values=state.values[layer],
        )
        if batch.store and batch.take_qkv and not self._keeps_qkv:
            self.plan.add_host_work(partial(batch.take_qkv, layer, qkv[None]))
        return qkv

    def attend(self, qkv: Floats, layer: int) -> Floats:
        config, state, batch = self._config, self._state, self._batch
        attention = config.attention[layer]
        add = partial(
            self.plan.add,
            blocks=self._blocks,
            qkv=qkv,
            heads=config.heads,
            kv_heads=config.kv_heads,
            head_dim=config.head_dim,
            scale=attention.scale,
            cap=attention.cap,
            window=attention.window or config.token_limit,
            room=state.room,
            cached_keys=state.keys[layer],
            cached_values=state.values[layer],
            attn_out=self._attn_out,
        )
        work = 2 * self._attn_out.size * int(self._positions[-1])
        if batch.has_slots:
            count, abreast = len(self._blocks) - 1, _heads_abreast(state)
            tables = {"positions": self._positions, "slots": self._slots}
            tasks = count * config.heads // abreast
            add("attend_slots", tasks, work, block_count=count, abreast=abreast, **tables)
        else:
            add(
                "attend",
                len(self._blocks) * config.heads,
                work,
                hidden=self._hidden,
                own_stride=self._own_keys.shape[1],
                own_keys=self._own_keys,
                keeping=batch.is_step,
                weights=self._weights[self._layers.index(layer)],
            )
        return self._attn_out

    def project_add(self, rows: Floats, linear: Panels, residual: Floats) -> Floats:
        return steps.project(self.plan, rows, linear, residual, layout.ADD)

    def project(self, rows: Floats, linear: Panels, post_norm: NormVectors | None) -> Floats:
        output = steps.project(self.plan, rows, linear, self._output)
        return self._norm(output, post_norm, output) if post_norm else output

    def add(self, rows: Floats, residual: Floats, factor: float = 1.0) -> Floats:
        return steps.add(self.plan, rows, residual, factor)

    def visit(self, site: Site, layer: int, rows: Floats) -> None:
        batch = self._batch
        if any((write.site, write.layer) == (site, layer) for write, _ in batch.writes):
            self.plan.add_host_work(partial(overwrite, batch, site, layer, rows, self._config))
        if site in batch.reads:
            self.plan.add_host_work(_copying(rows, self._sites[site]))

    def norm_activate(self, residual: Floats, norm: NormVectors, linear: Panels) -> Floats:
        normed = self._norm(residual, norm, self._normed)
        ending = layout.ACTIVATIONS[self._config.activation]
        return steps.project(
            self.plan, normed, linear, self._rows("hidden", linear.outputs), ending
        )

    def score(self, residual: Floats, norm: NormVectors, head: Panels) -> Floats:
        assert self._scoring
        return self._scoring.add_steps(self.plan, self._residual, norm, head)

    def project_aside(
        self, name: str, rows: Floats, norm: NormVectors | None, linear: Panels
    ) -> Floats:
        normed = self._norm(rows, norm, self._normed) if norm else rows
        return steps.project(self.plan, normed, linear, self._rows(name, linear.outputs))

    def gate(
        self,
        rows: Floats,
        gates: Floats,
        activation: GateActivation,
        norm: NormVectors | None = None,
        addend: Floats | None = None,
    ) -> Floats:
        return steps.gate(self.plan, self._config, rows, gates, activation, norm, addend)

    def look_up(self, embedding: Panels, table: RowReader) -> tuple[Floats, list[Floats]]:
        config, tokens = self._config, self._tokens
        own = floats(config.layers, len(tokens), config.per_layer_width)
        self.plan.add_host_work(lambda: np.copyto(own, table(tokens).swapaxes(0, 1)))
        embedded = steps.look_up(self.plan, tokens, embedding, self._rows("embedded", config.width))
        return embedded, list(own)

    def pad_heads(
        self, queries: Floats, keys_values: Floats, norms: tuple[NormVectors, NormVectors]
    ) -> Floats:
        config, qkv = self._config, self._next_qkv()
        ungained = NormVectors(np.ones_like(norms[0].gain), norms[0].bias)
        for source, heads, norm, result in zip(
            (queries, *np.split(keys_values, 2, axis=1)),
            (config.heads, config.kv_heads, config.kv_heads),
            (*norms, ungained),
            np.split(qkv, [config.query_width, config.query_width + config.key_width], axis=1),
            strict=True,
        ):
            steps.resize_heads(self.plan, config, source, heads, norm, result)
        return qkv

    def arrange_heads(self, attn_out: Floats, heads: int, head_dim: int, group: int) -> Floats:
        arranged = self._rows("arranged", heads * head_dim)
        return steps.resize_heads(self.plan, self._config, attn_out, heads, None, arranged, group)

    def delta_rule(self, qkv: Floats, rates: Floats, filters: NormVectors, number: int) -> Floats:
        assert self._delta
        return self._delta.add(self.plan, qkv, rates, filters, number, self._attn_out)

    def outputs(self) -> Outputs:
        """Copies, since the plan may run again."""
        batch = self._batch
        scores = self._scoring.scores() if self._scoring else None
        if scores and batch.chooses:
            self._state.choices = scores.top_ids[:, -1, 0]
        if self._keeps_qkv and batch.take_qkv:
            batch.take_qkv(0, self._qkv)
        seen = batch.branches[0].shared + 1
        return Outputs(
            scores=scores,
            qkv=self._qkv.copy() if self._keeps_qkv and not batch.take_qkv else None,
            attention=self._weights[:, :, :seen].copy() if batch.is_step else None,
            recurrent=self._delta.kept.copy() if self._delta and batch.store else None,
            residual=self._residual[: batch.rows].copy()
            if batch.store or batch.keep_residual
            else None,
            logits=self._scoring.logits() if self._scoring else None,
            sites={site: np.stack(layers) for site, layers in self._sites.items() if layers},
        )

    def _rows(self, name: str, columns: int) -> Floats:
        if (name, columns) not in self._named:
            self._named[name, columns] = floats(self._batch.rows, columns)
        return self._named[name, columns]

    def _next_qkv(self) -> Floats:
        self._projected += 1
        return np.asarray(self._qkv[self._projected - 1 if self._keeps_qkv else 0])

    def _norm(self, rows: Floats, norm: NormVectors, result: Floats) -> Floats:
        return steps.norm(self.plan, self._config, rows, self._each_row, norm, result)


def _attention_tables(batch: Batch) -> tuple[Ints, Ints]:
    """The blocks and the hidden positions of kernels/attend.py."""
    blocks: list[tuple[int, ...]] = []
    hidden: list[int] = []
    for branch, span in batch.spans():
        cached = branch.shared + (len(branch.tokens) if batch.store else 0)
        own_hidden = len(hidden), len(hidden) + len(branch.hidden)
        hidden += [branch.shared + index for index in branch.hidden]
        for row in range(span.start, span.stop, layout.BLOCK_QUERIES):
            count = min(layout.BLOCK_QUERIES, span.stop - row)
            blocks.append((row, count, branch.shared + row - span.start, cached, *own_hidden))
    # The longest tasks come first, so that the threads finish together.
    return np.array(blocks[::-1], np.int64), np.array(hidden, np.int64)


def slot_blocks(state: CompiledState, batch: Batch) -> Ints:
    """The blocks of kernels/attend_slots.py. The rows of each have the same prefix."""
    size = layout.BLOCK_QUERIES // _heads_abreast(state)
    edges = [0, *(np.flatnonzero(np.diff(batch.slots[:, 1])) + 1).tolist(), batch.rows]
    starts = (row for first, end in pairwise(edges) for row in range(first, end, size))
    return np.array([*starts, batch.rows], np.int64)


def _heads_abreast(state: CompiledState) -> int:
    group = state.config.heads // state.config.kv_heads
    return max(count for count in range(1, layout.BLOCK_QUERIES + 1) if group % count == 0)


def _copying(rows: Floats, copies: list[Floats]) -> Callable[[], None]:
    return lambda: copies.append(rows.copy())

// The shape of attention. A row of `qkv` holds all query heads, all key heads, then all value
// heads; a position of the cache holds the last two of those.

const HEADS = {{ heads }}u;
const KV_HEADS = {{ kv_heads }}u;
const HEAD_DIM = {{ head_dim }}u;

const HEAD_QUADS = HEAD_DIM / 4u;
const QUERY_QUADS = HEADS * HEAD_QUADS;
const KEY_QUADS = KV_HEADS * HEAD_QUADS;
const CACHE_QUADS = 2u * KEY_QUADS;
const QKV_QUADS = QUERY_QUADS + CACHE_QUADS;
const GROUP = HEADS / KV_HEADS; // this many query heads read the same keys and values

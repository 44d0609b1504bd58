description: Row-sharded lookups on 256 TPU v4 chips, which bisection binds; compare --set topology.shape=16x16
# The TPU v4 paper finds that a 3D torus has 2 to 4 times the bisection of a 2D one, and runs embeddings
# 1.1 to 2.0 times as fast, until fixed costs take over past about 1,024 chips.
# Its models are private, and this one is a stand-in. See docs/background/embeddings.md for how the two compare.
topology: {chip: v4, shape: 4x8x8, wrap: true}
program:
  - embedding:
      batch: 16384
      tables: [{count: 26, rows: 10000000, dim: 128, ids_per_sample: {mean: 8}}]
      ids: {zipf: 1.05}
      sharding: row

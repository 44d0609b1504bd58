description: The same lookups on 128 TPU v4 chips, on SparseCores, on TensorCores and in host memory
# The TPU v4 paper finds its private ranking model 5 to 7 times slower with its tables in host memory.
# This model is a stand-in of 1 TB. See docs/background/embeddings.md for how the two compare.
topology: v4-4x4x8
program:
  - embedding: &model
      name: sparsecore
      placement: sparsecore
      batch: 16384
      tables: [{count: 100, rows: 20000000, dim: 128, ids_per_sample: {mean: 10}}]
      ids: {zipf: 1.05}
  - all_reduce: {size: 4, name: barrier}
  - embedding: {<<: *model, name: tensorcore, placement: tensorcore}
  - all_reduce: {size: 4, name: barrier}
  - embedding: {<<: *model, name: host, placement: host}

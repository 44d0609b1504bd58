"""The `embedding` step: from ids and a sharding to all-to-alls and each chip's work.

`schema`, `entries` and `step` hold what users write, and its checks. `tables` says which shard and core holds
each row. `readers` loads given ids, `ids` turns ids into counts, and `costs` turns counts into time.
`planner` chooses the shards and their chips, and `lowering` makes the operations and the report. `replay`
runs real lookups through a sharding, to check its routing.
"""

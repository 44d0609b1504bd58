"""Decides how each table is sharded, and which chips hold its shards.

`proposals` makes plans and improves them by the `estimates` of their time. `choice` tries the best of them.
"""

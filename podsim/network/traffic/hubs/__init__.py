"""Storing the routes of a dense exchange so that each message takes one number, whatever its hops.

A route is cut at one node, its hub, into a leg in and a leg out. On a torus the leg in runs along x. All the
chips of that ring then share the same legs out, so a hub's messages form a table: a row for each leg in, and
a column for each leg out. The legs share links too, so they are kept as one tree around the hub.

Any routes fit, and nothing here knows the router. A route that shares nothing just adds a column of its own.
"""

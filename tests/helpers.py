"""Short ways to write scenarios. Links are ideal: 100 GB/s and 1 us, so 1 MB takes 10 us."""

from pathlib import Path

import pytest

import podsim

MB = 10**6


def pod(shape, wrap=True, latency="1 us", bandwidth="100 GB/s", **more):
    return {"shape": shape, "wrap": wrap, "link": {"bandwidth": bandwidth, "latency": latency}, **more}


def run(topology, *program, **more):
    return podsim.run({"topology": topology, "program": list(program), **more})


def send(source, target, size=MB, **more):
    return {"send": {"from": source, "to": target, "size": size, **more}}


def compute(microseconds, **more):
    return {"compute": {"time": microseconds * 1e-6, **more}}


def ring(kind, size, **more):
    return {kind: {"size": size, "algorithm": "ring", **more}}


def us(microseconds, rel=1e-6):
    return pytest.approx(microseconds * 1e-6, rel=rel)


def end_of(result, name):
    return result.ops.set_index("name").loc[name, "end_s"]


def loads(result):
    """The bytes on each link that carried any, by (source, target)."""
    return {(link.source, link.target): link.bytes for link in result.links.itertuples() if link.bytes}


def files_in(folder):
    """What a folder shows, which leaves out podsim's checksums and lock."""
    return sorted(path for path in Path(folder).iterdir() if path.name != ".podsim")

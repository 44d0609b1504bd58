"""Short ways to write scenarios. Links are ideal: 100 GB/s and 1 us, so 1 MB takes 10 us."""

from pathlib import Path

import pandas as pd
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


def assert_same(short, full):
    """Two runs agree in every time, to the picosecond."""
    assert short.history.time == full.history.time >= short.history.bound
    keys = ["start_s", "end_s", "name", *({"over"} & set(short.ops))]
    frames = (each.ops.sort_values(keys, ignore_index=True).sort_index(axis=1) for each in (short, full))
    pd.testing.assert_frame_equal(*frames, check_exact=True)
    pd.testing.assert_frame_equal(short.chips, full.chips, check_exact=True)
    pd.testing.assert_frame_equal(short.links, full.links, check_exact=True)
    assert short.utilisation(23).to_numpy() == pytest.approx(full.utilisation(23).to_numpy(), abs=1e-4)


def files_in(folder):
    """What a folder shows, which leaves out podsim's checksums and lock."""
    return sorted(path for path in Path(folder).iterdir() if path.name != ".podsim")

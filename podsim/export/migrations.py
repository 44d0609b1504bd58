"""Bringing a saved result of an earlier format version up to date."""

from typing import Any

import numpy as np


def migrated(index: dict[str, Any]) -> dict[str, Any]:
    """`index` is a result's JSON, with its arrays read."""
    if index["version"] == 1:
        index["topology"] |= {"link_kinds": {}, "routing": "dimension_order"}
        _from_version_1(index["history"])
    if index["version"] <= 2:
        _from_version_2(index["history"])
    if index["version"] <= 3:  # It had no timed faults, jobs or jitter.
        index["topology"] = {"timed_faults": [], "reroute_time": 0.0} | index["topology"]
        index["history"] = {"jobs": [], "time_without_jitter": None} | index["history"]
    return index


def _from_version_2(history: dict[str, Any]) -> None:
    """Version 2 copied loops for the whole pod at once, and kept neither holds nor the tolerance used."""
    history["row_shifts"], history["copied"] = history["row_shifts"][None], [history["copied"]]
    history |= {"chip_cohorts": None, "curve_copies": None, "holds": None, "tolerance": None}


def _from_version_1(history: dict[str, Any]) -> None:
    """Version 1 sampled all the links in use at the same times. Each one's samples become its curve."""
    used, times, busy = (history.pop(key) for key in ("used_links", "sample_times", "busy"))
    order = np.argsort(used)
    history["usage"] = {
        "starts": used[order].searchsorted(np.arange(used.max(initial=-1) + 2)) * len(times),
        "times": np.tile(times, len(used)),
        "busy": busy[:, order].T.ravel(),
        "tolerance": float(np.diff(times).max(initial=0)),
    }
    history["link_curves"], history["copied"] = None, []
    for record in history["records"]:
        record["loads"] = record.pop("links"), record.pop("link_bytes")

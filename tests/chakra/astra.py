"""The rules by which ASTRA-sim runs a trace, from its Workload.cc and HardwareResource.cc.

A rank has one collective or send under way at a time, and a collective ends once all its ranks are in one.
Which ready node goes first depends on timing, so `run` chooses at random.
"""

import json
from collections import Counter

from chakra import wire

from podsim.workloads.chakra import files
from podsim.workloads.chakra.schema import protobuf

KNOWN = (wire.ALL_REDUCE, wire.ALL_GATHER, wire.REDUCE_SCATTER, wire.ALL_TO_ALL, wire.BROADCAST)


def read(path):
    """Each node as a dictionary of its fields and attributes."""
    _, *messages = files.split(path.read_bytes())
    return [
        {"name": node.name, "type": node.type, "after": set(node.data_deps), "us": node.duration_micros}
        | {each.name: getattr(each, each.WhichOneof("value")) for each in node.attr}
        for node in map(protobuf().node.FromString, messages)
    ]


def check_node(node):
    if node["type"] == wire.COMPUTE:
        assert node["num_ops"] > 0 and node["tensor_size"] > 0, "the roofline stalls"
    if node["type"] == wire.COLLECTIVE:
        assert node["comm_type"] in KNOWN


def run(paths, rng):
    """Fails if ASTRA-sim would abort, hang, or join collectives that are not the same."""
    ranks, groups = list(map(read, paths[:-1])), json.loads(paths[-1].read_text())
    assert all(ranks), "a trace is empty"
    done, holding, sent = [set() for _ in ranks], {}, Counter()

    def ends(node):
        return node["comm_src"], node["comm_dst"], node["comm_tag"]

    def can_start(rank, id):
        node = ranks[rank][id]
        if id in done[rank] or not node["after"] <= done[rank]:
            return False
        if node["type"] == wire.RECEIVE:
            return sent[ends(node)] > 0
        return node["type"] == wire.COMPUTE or rank not in holding

    while ready := [(r, id) for r, nodes in enumerate(ranks) for id in range(len(nodes)) if can_start(r, id)]:
        rank, id = rng.choice(ready)
        check_node(node := ranks[rank][id])
        if node["type"] != wire.COLLECTIVE:
            done[rank].add(id)
            if node["type"] != wire.COMPUTE:
                sent[ends(node)] += 1 if node["type"] == wire.SEND else -1
            continue
        holding[rank] = id
        members = groups.get(node.get("pg_name"), range(len(ranks)))
        held = [ranks[each][holding[each]] for each in members if each in holding]
        if len(held) == len(members) and len({each.get("pg_name") for each in held}) == 1:
            assert len({(each["name"], each["comm_type"], each["comm_size"]) for each in held}) == 1
            for each in members:
                done[each].add(holding.pop(each))
    assert list(map(len, done)) == list(map(len, ranks)), "it hangs"

"""The time of `algorithm: best` over the best possible time, for 4 GB on ideal links."""

import networkx as nx
from measure import print_header, print_row

import podsim

KINDS = ["all_reduce", "all_gather", "reduce_scatter", "broadcast"]
SLOW_CABLES = [{"link": [0, 1], "speed": 0.5}, {"link": [27, 35], "speed": 0.2}]


def kautz():
    graph = nx.line_graph(nx.line_graph(nx.complete_graph(5, nx.DiGraph)))
    return nx.convert_node_labels_to_integers(graph, ordering="sorted")


NETWORKS = {
    **{name: name for name in ["8x8", "8x8-mesh", "8x8x8", "8x8x8-mesh", "16x32-mesh", "3x5x7"]},
    **{name: name for name in ["4x4x8-twisted", "boardfly-128"]},
    "8x8 with x at 30 GB/s": {"base": "8x8", "link": {"bandwidth": {"x": "30 GB/s"}}},
    "A directed Kautz graph of 80": kautz(),
    "4x4x8 with three dead cables": {"base": "4x4x8", "faults": [{"random_links": 3}]},
    "8x8 with two slow cables": {"base": "8x8", "faults": SLOW_CABLES},
}


def measure(topology, kind):
    result = podsim.run({"topology": topology, "program": [{kind: {"size": "4 GB", "algorithm": "best"}}]})
    return result.time / result.ops.best_possible_s.item()


def main():
    print_header("Network", *(f"`{kind}`" for kind in KINDS))
    for label, topology in NETWORKS.items():
        print_row(label, *(f"{measure(topology, kind):.2f}" for kind in KINDS))


if __name__ == "__main__":
    main()

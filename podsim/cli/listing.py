"""`podsim list` and `podsim schema`."""

from podsim.cli.output import JsonFlag, print_json, print_tables
from podsim.results.tables import Column, sideways, table

BUNDLES = {"scenarios": "run", "scenarios/goodput": "goodput"}


def listing(*, json: JsonFlag = False) -> None:
    """List the bundled scenarios, topologies and chips, and the parts that scenarios can name."""
    from podsim.api import make_topology
    from podsim.chip import PRESETS
    from podsim.collectives.catalogue import ALGORITHMS, CHOOSERS
    from podsim.fabric import LINK_MODELS
    from podsim.inputs.document import Document
    from podsim.inputs.files import bundled
    from podsim.network import ROUTERS
    from podsim.network.families import FAMILIES
    from podsim.steps import STEPS

    scenarios = [
        {"command": command, "name": name, "description": Document.read(path).data["description"]}
        for folder, command in BUNDLES.items()
        for name, path in bundled(folder).items()
    ]
    topologies = [{"name": name, "description": str(make_topology(name))} for name in bundled("topologies")]
    names = {
        "chips": list(PRESETS),
        "networks": list(FAMILIES),
        "steps": [*STEPS, "parallel"],
        "algorithms": [*CHOOSERS, *ALGORITHMS],
        "routings": list(ROUTERS),
        "link_models": list(LINK_MODELS),
    }
    if json:
        print_json({"scenarios": scenarios, "topologies": topologies, **names})
        return
    description = Column("description", "")
    print_tables(
        table("Scenarios", scenarios, [Column("command", "podsim"), "name", description]),
        table("Topologies (or any name such as v4-4x4x8)", topologies, [Column("name", ""), description]),
        sideways("", [{kind: ", ".join(items) for kind, items in names.items()}]),
    )


def schema() -> None:
    """Print the JSON Schema of scenario files, with which editors complete and check them."""
    from podsim.scenario.json_schema import scenario_schema

    print_json(scenario_schema())

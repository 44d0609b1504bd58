"""`podsim traffic`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from podsim.cli.output import JsonFlag, Settings, overrides, plot_saver, print_json, print_tables, progress
from podsim.inputs.errors import InputError

Several = Annotated[tuple[str, ...], Parameter(negative=(), json_list=False)]


def traffic(
    *topologies: str,
    pattern: str = "uniform",
    routing: Several = (),
    load: Several = (),
    max_load: float | None = None,
    hotspots: Several = (),
    size: str | None = None,
    buffer: str | None = None,
    virtual_channels: int | None = None,
    arbitration: str | None = None,
    seed: int = 0,
    settings: Settings = (),
    plot: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Find latency against load, and the load at which each network saturates. Loads are shares of one link.

    Parameters
    ----------
    topologies
        Shapes such as 8x8 or 8x8-mesh, names such as v8i-pod, or topology files. `--set` changes them all.
    pattern
        uniform, transpose, bitcomp, bitrev, shuffle, tornado, neighbor, randperm or hotspot.
    routing
        One router or several, as in dimension_order,valiant,adaptive.
    load
        Run only these loads, as in 0.1,0.5.
    max_load
        The highest load to try. The default is 1.
    hotspots
        The chips that hotspot traffic goes to. The default is chip 0.
    size
        A packet's bytes. The default is 4 KiB.
    buffer
        The bytes of each virtual channel. The default covers a round trip.
    virtual_channels
        For each link. The default is 8, or as many as the routes need.
    arbitration
        oldest_first or round_robin.
    seed
        For the times and targets of messages.
    plot
        A file to draw the curves in: .png, .svg or .pdf.
    """
    from podsim.inputs.document import Document
    from podsim.studies import traffic as study

    if not topologies:
        raise InputError("name at least one network, as in `podsim traffic 8x8 8x8-mesh`")
    save_plot = plot_saver(plot)
    changes = overrides(settings)
    packet = {
        "size": size,
        "buffer": buffer,
        "virtual_channels": virtual_channels,
        "arbitration": arbitration,
    }
    with progress("measuring") as advance:
        found = study.traffic(
            [Document(name).override(changes).data for name in topologies],
            pattern,
            routing=_listed(routing),
            loads=_listed(load),
            max_load=max_load,
            hotspots=_listed(hotspots),
            packet={key: value for key, value in packet.items() if value is not None},
            seed=seed,
            on_progress=advance,
        )
    save_plot(found)
    if json:
        print_json(found.summary())
    else:
        print_tables(*found.tables())


def _listed(values: tuple[str, ...]) -> Any:
    """The values of an option that may be repeated, or have commas. None if it was not given."""
    from podsim.inputs.document import parse_setting

    return parse_setting(f"values=[{', '.join(values)}]")[1] or None

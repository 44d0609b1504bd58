"""`podsim profile`."""

from pathlib import Path
from typing import Any

from podsim.cli.output import Flag, JsonFlag, plot_saver, print_json, print_tables
from podsim.inputs.errors import InputError, brief


def profile(
    path: Path,
    /,
    *,
    topology: str,
    axes: str | None = None,
    order: str | None = None,
    full: Flag = False,
    plot: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Print the measured and the predicted time of each operation in an XProf profile.

    Parameters
    ----------
    path
        A .xplane.pb or a .trace.json.gz, or the folder that holds them.
    topology
        The slice that it ran on, such as v6e-2x4.
    axes
        The program's mesh, such as data=2,fsdp=4, if jax.make_mesh placed it.
    order
        The rank of the chip at each place of the mesh, such as 0,4,1,5. The default is JAX's order of ids.
    full
        List every operation.
    plot
        Save measured against predicted as an image.
    """
    from podsim.studies.calibration import profile as study

    save_plot = plot_saver(plot)
    found = study.profile(path, topology, **placing(axes, order))
    save_plot(found)
    if json:
        print_json(found.summary())
    else:
        print_tables(*found.tables(full))


def placing(axes: str | None, order: str | None) -> dict[str, Any]:
    """The arguments that `--axes` and `--order` stand for."""
    try:
        pairs = [word.split("=") for word in (axes or "").replace(",", " ").split()]
        sizes = {name: int(size) for name, size in pairs}
    except ValueError:
        raise InputError(f"--axes {brief(axes)} is not a mesh; write it as in data=2,fsdp=4") from None
    try:
        return {"axes": sizes, "order": [int(rank) for rank in (order or "").replace(",", " ").split()]}
    except ValueError:
        raise InputError(f"--order {brief(order)} is not a list of ranks; write it as in 0,4,1,5") from None

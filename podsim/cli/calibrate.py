"""`podsim calibrate`."""

from dataclasses import asdict
from pathlib import Path

from podsim.cli.output import JsonFlag, print_json, print_tables, progress
from podsim.cli.profile import placing
from podsim.cli.validate import set_tables
from podsim.results.tables import Column, table


def calibrate(
    runs: Path,
    /,
    *,
    chip: str | None = None,
    topology: str | None = None,
    axes: str | None = None,
    order: str | None = None,
    out: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Fit a chip to your own measurements, and print its error on rows that were left out of the fit.

    Parameters
    ----------
    runs
        A table with the columns slice, step and measured_s, and one for each key of the steps. Or a profile.
    chip
        The preset or file to start from. The default is the chip that the slices name.
    topology
        For a profile, the slice that it ran on.
    axes
        For a profile, as in `podsim profile`.
    order
        For a profile, as in `podsim profile`.
    out
        A YAML file to write the fitted chip in.
    """
    from podsim.studies.calibration import calibrate as study

    if out:
        study.output(out).check()
    with progress("calibrating") as advance:
        found = study.calibrate(runs, chip, topology=topology, **placing(axes, order), on_progress=advance)
    if out:
        found.save(out)
    if json:
        print_json({"summary": found.summary(), **asdict(found)})
        return
    digits = "{:.4g}".format
    columns = [Column("parameter"), Column("shipped", "before", digits), Column("fitted", "fitted", digits)]
    print_tables(*set_tables(found), table("Parameters, with times in seconds", found.parameters, columns))
    if out:
        print(f"Saved in {out}. Use it as `chip: {out}`.")

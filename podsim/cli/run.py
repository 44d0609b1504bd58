"""`podsim run`."""

from pathlib import Path

from podsim.cli.output import Flag, JsonFlag, Settings, overrides, print_json, print_tables, progress


def run(
    scenario: str,
    /,
    *,
    settings: Settings = (),
    out: Path | None = None,
    exact: Flag = False,
    full: Flag = False,
    json: JsonFlag = False,
) -> None:
    """Simulate a scenario, and report its time, operations and busiest links.

    Parameters
    ----------
    scenario
        A YAML file, or the name of a bundled scenario (see `podsim list`).
    out
        A folder to save the result in, with CSV tables, a report, the explorer and a trace for Perfetto.
    exact
        Share links exactly in dense all-to-alls too. On hundreds of chips that is slow.
    full
        Print every table and row. Without it, the report is cut to fit a screen.
    """
    from podsim import api

    if out:
        from podsim.export import folder

        folder.output(out).check()
    with progress("simulating") as advance:
        result = api.run(scenario, overrides(settings), on_progress=advance, exact=exact)
    if out:
        result.save(out)
    if json:
        print_json(result.summary())
    else:
        print_tables(*result.tables(full))
        if out:
            print(f"Saved in {out}. Open {out / 'report.html'} in a browser, or explore.html beside it.")

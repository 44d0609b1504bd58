"""`podsim chakra`."""

from pathlib import Path

from podsim.cli.output import Settings, overrides


def chakra(scenario: str, /, *, out: Path, settings: Settings = ()) -> None:
    """Write a scenario's program as Chakra execution traces, one for each chip.

    Parameters
    ----------
    scenario
        A YAML file, or the name of a bundled scenario (see `podsim list`).
    out
        The start of the files' names. `traces/step` gives traces/step.0.et, traces/step.1.et and so on.
    """
    from podsim import api

    *traces, groups = api.to_chakra(scenario, out, overrides(settings))
    written = f"{traces[0]} to {traces[-1].name}" if len(traces) > 1 else traces[0]
    print(f"Wrote {written}, and the process groups in {groups.name}.")

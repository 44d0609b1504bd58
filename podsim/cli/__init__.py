"""The `podsim` command. Each subcommand's module imports what it needs only when it runs."""

import errno
import io
import os
import sys

from cyclopts import App, CycloptsError

from podsim.inputs.errors import InputError

app = App(
    name="podsim",
    help="Simulate TPU pod interconnects.",
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
app.command("podsim.cli.run:run", name="run", help="Simulate a scenario.")
app.command("podsim.cli.comparing:diff", name="diff", help="Say why two runs differ.")
app.command("podsim.cli.comparing:compare", name="compare", help="Run scenarios as a torus and as a mesh.")
app.command("podsim.cli.sweep:sweep", name="sweep", help="Run a scenario over a grid of values.")
app.command("podsim.cli.plan:plan", name="plan", help="Find the fastest layouts for training or serving.")
app.command("podsim.cli.hops:hops", name="hops", help="Compare networks by their hops and cuts.")
app.command("podsim.cli.traffic:traffic", name="traffic", help="Find latency against load, and saturation.")
app.command("podsim.cli.chakra:chakra", name="chakra", help="Write a scenario as traces for ASTRA-sim.")
app.command("podsim.cli.validate:validate", name="validate", help="Show the error against real TPUs.")
app.command("podsim.cli.profile:profile", name="profile", help="Hold podsim against an XProf profile.")
app.command("podsim.cli.calibrate:calibrate", name="calibrate", help="Fit a chip to your own measurements.")
app.command("podsim.cli.listing:listing", name="list", help="List what is bundled, by name.")
app.command("podsim.cli.listing:schema", name="schema", help="Print the JSON Schema of scenario files.")
app.command("podsim.cli.systolic:systolic", name="systolic", help="Run a multiply on a systolic array.")
app.command("podsim.cli.formats:formats", name="formats", help="Show what numbers become in each format.")
app.command("podsim.cli.goodput:goodput", name="goodput", help="Simulate days of a job on slices that fail.")


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Bad input exits 2, and Ctrl-C 130, each with a message and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may hold letters that the terminal lacks.
    try:
        app(arguments, exit_on_error=False)
        sys.stdout.flush()  # Now, so that a failure is reported.
    except CycloptsError:
        sys.exit(2)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: this machine ran out of memory; use fewer chips or messages", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        _discard_output()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        print(f"error: cannot write the output: {error.strerror}; free some space", file=sys.stderr)
        _discard_output()
        sys.exit(2)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)


def _discard_output() -> None:
    """Python would try again to write what is left when it exits, and fail with a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

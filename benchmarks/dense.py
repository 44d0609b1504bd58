"""How far the default answers for dense all-to-alls are from the exact solver's, on seeded programs.

The programs are those of the tests, with other seeds. Give a count to run more or fewer than 400.
"""

import sys

import numpy as np
from measure import HERE, print_header, print_row

import podsim

sys.path.append(str(HERE.parent / "tests"))
from dense_programs import Program, errors

FIRST_SEED = 10_000


def main(count):
    groups = {"One all-to-all": [], "Two or three": []}
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        program = Program(seed)
        result, exact = (podsim.run(program.scenario, exact=exact) for exact in (False, True))
        assert result.time >= result.bound
        is_alone = "all-to-all" not in (program.beside, program.after)
        groups["One all-to-all" if is_alone else "Two or three"].append(errors(result, exact))

    print_header("Error", *(f"{name}, {len(found)} programs" for name, found in groups.items()))
    columns = [figures(found) for found in groups.values()]
    for name in columns[0]:
        print_row(name, *(column[name] for column in columns))


def figures(found):
    times, chips, use, beside, of_exchange = (np.hstack(each) for each in zip(*found, strict=True))
    return {
        "The whole time, at worst": f"{times.max():.1%}",
        "A chip's end, at the 99th percentile": f"{np.quantile(chips, 0.99):.1%}",
        "A chip's end, at worst": f"{chips.max():.1%}",
        "An operation beside it, at the median": f"{np.median(beside):.2%}",
        "Those out by over 10%, and by over 2% of the exchange": (
            f"{np.count_nonzero((beside > 0.1) & (of_exchange > 0.02))} of {len(beside)}"
        ),
        "The worst link in a tenth of the run, in the median program": f"{100 * np.median(use):.1f} points",
        "The same in the worst program": f"{100 * use.max():.1f} points",
        "Programs in which that is over 5 points": np.count_nonzero(use > 0.05),
    }


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)

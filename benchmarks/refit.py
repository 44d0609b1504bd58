"""Fit the presets to the published measurements again: python benchmarks/refit.py [SET ...]

It rewrites each figure whose source is `fitted` or `common`, those that are copied from one, and the errors
that reports quote. Times are not linear in the figures, so run it until nothing moves.
"""

import re
import sys
from pathlib import Path

import podsim
from podsim.chip import spec
from podsim.studies.calibration.fit import ANY_CHIP

PRESETS = Path(spec.__file__).with_name("presets")
ERRORS = Path(podsim.__file__).parent / "results" / "explain" / "trust.yaml"
UNITS = {"us": 1e-6, "ms": 1e-3, "GB/s": 1e9, "": 1}
FIGURE = re.compile(r"( *)(\w+): ([\d.]+) ?(us|ms|GB/s|) +# (fitted|common|v7x|estimate: as v5p)\b")


def rewrite(path, fitted):
    lines, part = path.read_text().splitlines(), ""
    for index, line in enumerate(lines):
        part = line.partition(":")[0] if line[:1].isalpha() else part
        # The ramp stops mattering just past its value, so a linear fit would swing about it.
        if not (found := FIGURE.match(line)) or found[2] == "ramp":
            continue
        indent, key, old, unit, source = found.groups()
        name, is_own = f"{part}.{key}" if indent else key, source in ("fitted", "common")
        chip = path.stem if is_own else source[-3:]
        if (value := fitted.get((chip, name), fitted.get((ANY_CHIP, name)))) is None:
            continue
        new = f"{round(value / UNITS[unit], 3):.3g}"
        source = ("fitted" if (chip, name) in fitted else "common") if is_own else line.partition("# ")[2]
        lines[index] = f"{indent}{key}: {new} {unit}".rstrip().ljust(line.index("#") - 2) + f"  # {source}"
        if is_own and new != old:
            print(path.stem, name, old, "to", new)
    path.write_text("\n".join(lines) + "\n")


def main(names):
    errors = ERRORS.read_text()
    for name in names or ["operations", "training", "serving", "embeddings"]:
        found = podsim.validate(name)
        for path in sorted(PRESETS.glob("*.yaml")):
            rewrite(path, {(row["chip"], row["parameter"]): row["fitted"] for row in found.parameters})
        spec._load.cache_clear()
        for row in found.by_work():
            sizes = f"median: {row['median_left_out_error']:.3f}, worst: {row['worst_left_out_error']:.3f}"
            line = (
                f"{row['work']}: {{{sizes}, origins: {row['origins']}, chips: [{', '.join(row['chips'])}]}}"
            )
            errors = re.sub(rf"^{row['work']}:.*", line, errors, flags=re.MULTILINE)
    ERRORS.write_text(errors)
    print(errors)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Runs scripts of this folder, and writes their tables into the docs: `python benchmarks/tables.py pods`

A page marks the place of a script's first table with `<!-- table: peers -->`, or of its second with
`<!-- table: peers 2 -->`, and then `<!-- end -->`. Text that the script prints after a table goes with it.
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGES = [HERE.parent / "README.md", *sorted((HERE.parent / "docs").rglob("*.md"))]
PLACE = re.compile(r"^(<!-- table: (\w+) ?(\d*) -->\n).*?(<!-- end -->)", re.M | re.S)


def tables_of(script):
    printed = subprocess.run([sys.executable, HERE / f"{script}.py"], stdout=subprocess.PIPE, check=True)
    return re.split(r"(?:^|\n)\n(?=\|)", printed.stdout.decode())[1:]


def filled(text, script, tables):
    def fill(place):
        if place[2] != script:
            return place[0]
        return f"{place[1]}\n{tables[int(place[3] or 1) - 1].strip()}\n\n{place[4]}"

    return PLACE.sub(fill, text)


def main(scripts):
    known = {place[2] for page in PAGES for place in PLACE.finditer(page.read_text(encoding="utf-8"))}
    if not scripts or not known.issuperset(scripts):
        sys.exit(f"give one or more of {', '.join(sorted(known))}")
    for script in scripts:
        print(f"Running {script}.py", flush=True)
        tables = tables_of(script)
        for page in PAGES:
            text = page.read_text(encoding="utf-8")
            if (new := filled(text, script, tables)) != text:
                page.write_text(new, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])

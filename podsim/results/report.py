"""A run's report: in full, or cut to fit a screen."""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from podsim.inputs.units import counted, show_si, show_time
from podsim.results.faults import MOST_NAMED
from podsim.results.operations import operation_totals
from podsim.results.tables import Column, Row, Table, first_rows, prose, sideways, table, with_rows
from podsim.simulation.history import SECTION, History

MOST_LINES = 50  # About one screen of a terminal.
FRAME_LINES = 4  # A title, the headings, a rule and a gap.
LEAST_ROWS, MOST_ROWS, MOST_PATH_ROWS = 3, 12, 5  # So that no one table takes the whole screen.
LINE_WIDTH = 120  # Sentences are counted as wrapped at this.
NOTABLE_SKEW = 0.001  # As a share of an operation's time. Less hardly shows in four figures.
SIDE_BY_SIDE = 3  # The sections whose figures fit across 80 columns.
LEFT_OUT = Table(
    "This is the short report. `--full`, `--json` and the saved report.html have the rest.", [], []
)
_OPERATION_KEYS = (
    "name",
    "over",
    "algorithm",
    "size_bytes",
    "priority",
    "weight",
    "runs",
    "chip_time_s",
    "skew_s",
    "algorithm_bandwidth",
    "bus_bandwidth",
)


class Report:
    def __init__(self, totals: Row, history: History, sentences: list[str], path: list[Row]) -> None:
        self.totals, self.operations, self.path = totals, operation_totals(history), path
        self.opening = prose(sentences)
        self.figure_keys: dict[str, dict[str, None]] = defaultdict(dict)
        """The keys of each section's figures, by its name."""
        for record in history.records:
            if record.unit == SECTION:
                self.figure_keys[record.name] |= dict.fromkeys([*record.per_second, *record.detail])
        self.sections = [row for row in self.operations if row["unit"] == SECTION and self._keys([row])]

    def full(self) -> list[Table]:
        parts = self._parts(self.sections)
        return with_rows([self.opening, self._overview(), *(part(sys.maxsize) for part, _ in parts)])

    def short(self) -> list[Table]:
        """Each table in turn takes the room that those before it have left."""
        if len(self.operations) < MOST_LINES and _lines(full := self.full()) <= MOST_LINES:
            return full
        shown = with_rows([self.opening, self._overview()])
        for part, most in self._parts(_longest(self.sections, SIDE_BY_SIDE)):
            room = MOST_LINES - _lines([*shown, LEFT_OUT]) - FRAME_LINES
            if room < 1:
                break
            if room >= LEAST_ROWS or len(part(LEAST_ROWS).rows) <= room:
                shown += with_rows([part(min(room, most))])
        return [*shown, LEFT_OUT]

    def _parts(self, sections: list[Row]) -> list[tuple[Callable[[int], Table], int]]:
        """The tables, those that matter most first: how to make each with so many rows, and its most rows.

        A path of one part has been told in full by the sentences.
        """
        path = table("Critical path", self.path if len(self.path) > 1 else [])
        last = [self._notes(sections), *self._extras(), self._links()]
        return [
            *((partial(first_rows, each), MOST_ROWS) for each in (self._jobs(), self._faults())),
            *((partial(first_rows, each), MOST_LINES) for each in self._figures(sections)),
            (partial(first_rows, path), MOST_PATH_ROWS),
            (partial(first_rows, table("Logical axes", self.totals["axes"])), MOST_ROWS),
            (self._operations, MOST_LINES),
            (self._limits, LEAST_ROWS),
            *((partial(first_rows, each), MOST_ROWS) for each in last),
        ]

    def _faults(self) -> Table:
        """Empty if the faults are so few that the sentences name them all."""
        rows = self.totals.get("faults", [])
        return table("Timed faults", rows if len(rows) > MOST_NAMED + 1 else [])

    def _jobs(self) -> Table:
        return table("Jobs", self.totals.get("jobs", []))

    def _overview(self) -> Table:
        totals = self.totals
        time, bound, by_axis = totals["time_s"], totals["bound_s"], totals["exposed_by_axis_s"]
        axes = "; ".join(f"{axis}: {show_time(seconds)}" for axis, seconds in by_axis.items())
        lines = [
            ("time", time, ""),
            (
                "lower bound",
                bound,
                f"for these algorithms; the time is {time / bound - 1:.1%} above it" if bound else "",
            ),
            ("compute", totals["compute_s"], ""),
            ("exposed communication", totals["exposed_communication_s"], axes if len(by_axis) > 1 else ""),
        ]
        if tolerance := totals["tolerance"]:
            lines[0] = ("time", time, f"dense all-to-alls ran at a tolerance of {tolerance:g}")
        rows = [{"what": what, "time_s": seconds, "remark": remark} for what, seconds, remark in lines]
        chips = counted(totals["chips"], "chip")
        overview = table(f"{totals['topology']}, {chips}", rows, [Column(key, "") for key in rows[0]])
        return overview._replace(left=3)

    def _figures(self, sections: list[Row]) -> list[Table]:
        tables = []
        for group in _side_by_side(sections):
            first, keys = group[0], ["time_s", *self._keys(group)]
            names = [row["title" if "jobs" in self.totals else "name"] for row in group]
            if len(group) == 1:
                tables.append(sideways(f"{names[0]}: {first['note']}".removesuffix(": "), group, keys))
            else:
                tables.append(sideways(f"Each {first['kind']}", group, keys, names))
        return tables

    def _keys(self, sections: list[Row]) -> list[str]:
        return list(
            dict.fromkeys(key for row in sections for key in self.figure_keys[row["name"]] if key in row)
        )

    def _operations(self, most: int) -> Table:
        rows, title = self.operations, "Operations"
        transfers = [row for row in rows if row.get("size_bytes") is not None]
        # A model's longest operations are its kernels, which the critical path has just listed.
        if len(rows) > most and self.sections and transfers:
            rows, title = transfers, "Transfers"
        if len(shown := _longest(rows, most)) < len(rows):
            title += f" (the {len(shown)} longest of {len(rows):,})"
        columns = {
            key: Column(key) for key in _OPERATION_KEYS if any(row.get(key) is not None for row in shown)
        }
        repeats = any(row["runs"] > 1 for row in shown)
        columns["chip_time_s"] = Column("chip_time_s", "time each" if repeats else "time")
        if not repeats:
            columns.pop("runs", None)
        # Eighty characters hold only one of these two, and the second is just size over time.
        is_skewed = any(row["skew_s"] > NOTABLE_SKEW * row["time_s"] for row in shown)
        columns.pop("algorithm_bandwidth" if is_skewed else "skew_s", None)
        return table(title, [row | {"name": _name(row)} for row in shown], columns.values())

    def _limits(self, most: int) -> Table:
        rows = _longest([row for row in self.operations if "algorithm_bound_s" in row], most)
        columns = [
            Column("name"),
            Column("algorithm_bound_s", "bound for its algorithm"),
            Column("best_possible_s", "best possible on these links"),
        ]
        return table(
            "Collectives, each with the links to itself",
            [row | {"name": _name(row)} for row in rows],
            columns,
        )

    def _notes(self, sections: list[Row]) -> Table:
        """A section that has a table to itself has its note in the title there."""
        titled = {id(group[0]) for group in _side_by_side(sections) if len(group) == 1}
        noted = [row for row in self.operations if row["note"] and id(row) not in titled]
        return table(
            "Notes", [row | {"name": row["title"]} for row in noted], [Column("name", ""), Column("note", "")]
        )

    def _extras(self) -> list[Table]:
        """The sections' own tables. Those that repeat are given once."""
        sections = self.totals["sections"]
        tables = (
            table(f"{each['name']}: {title}", rows)
            for each in sections
            for title, rows in each["tables"].items()
        )
        return with_rows({repr(each): each for each in tables}.values())

    def _links(self) -> Table:
        # A link's bytes are always decimal, as in the sentences and figures.
        columns = [Column("link"), Column("bytes", write=partial(show_si, unit="B")), Column("utilisation")]
        return table("Busiest links", self.totals["busiest_links"], columns)


def _name(row: Row) -> str:
    """Runs that timed faults gave other routes have a row of their own."""
    return f"{row['title']}{' (rerouted)' * row['rerouted']}"


def _longest(operations: list[Row], most: int) -> list[Row]:
    """The `most` operations that took longest in all, in the order given."""
    seconds = [row["runs"] * row["chip_time_s"] for row in operations]
    places = sorted(range(len(operations)), key=lambda place: -seconds[place])[:most]
    return [operations[place] for place in sorted(places)]


def _side_by_side(sections: list[Row]) -> list[list[Row]]:
    """Groups of a few sections of one kind."""
    by_kind = defaultdict(list)
    for row in sections:
        by_kind[row["kind"]].append(row)
    return [
        rows[start : start + SIDE_BY_SIDE]
        for rows in by_kind.values()
        for start in range(0, len(rows), SIDE_BY_SIDE)
    ]


def _lines(tables: list[Table]) -> int:
    wrapped = sum(len(row[0]) // LINE_WIDTH for each in tables if not each.title for row in each.rows)
    return wrapped + sum(len(each.rows) + (FRAME_LINES if any(each.columns) else 2) for each in tables)

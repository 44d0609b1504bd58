"""Write the pages of the reference that come from the code: `make reference`."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

import podsim
from podsim.chip import PRESETS, preset
from podsim.chip.spec import Chip
from podsim.cli import app
from podsim.fabric import LINK_MODELS
from podsim.fleet.scenario import JobScenario, SchedulingScenario
from podsim.inputs.descriptions import field_descriptions
from podsim.inputs.document import Document
from podsim.inputs.files import bundled
from podsim.inputs.schema import Model
from podsim.network.families import FAMILIES
from podsim.scenario.generators import ChipHandle
from podsim.steps import STEPS, BaseStep
from podsim.workloads.transformer.models.config import ModelConfig

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by `make reference` from the code's docstrings. Edit those, not this page. -->"
WIDTH = 120
Models = Mapping[str, type[Model]]
FIELDS: dict[str, tuple[str, str, Models]] = {
    "steps": (
        "Steps",
        "A scenario's `program` is a list of steps. Each is a mapping with one key, which is its kind, as in "
        "`all_reduce: {size: 1 GiB}`. `parallel` is the one kind without fields: it takes a list of "
        "branches, each a step or a list of steps, and ends on a chip when all its branches have.",
        {"Every step": BaseStep, **STEPS},
    ),
    "scenario": (
        "Scenarios and topologies",
        "A scenario is a YAML file, or a mapping in Python. `podsim schema` prints these fields as a JSON "
        "Schema, with which an editor can complete and check a file. Values have [units](units.md).",
        {
            "Scenario": podsim.Scenario,
            **{f"link_model: {name}": model for name, model in LINK_MODELS.items()},
            **{f"graph: {name}": model for name, model in FAMILIES.items()},
        },
    ),
    "chip": (
        "Chip files",
        "A chip is a [preset](presets.md#chips), a file or a mapping, "
        "which may list only its changes to a `base`.",
        {"Chip": Chip},
    ),
    "goodput": (
        "Goodput scenarios",
        "These are the two kinds of file that `podsim goodput` reads.",
        {"Job": JobScenario, "scheduling": SchedulingScenario.model_fields["scheduling"].annotation},
    ),
}
# Its fields are those of Hugging Face's config.json, which documents them.
FOREIGN = {ModelConfig}
FORMATS = ["bf16", "int8", "fp8", "fp4"]
MEMORIES = ["VMEM, MiB", "HBM, GiB", "HBM, GB/s", "Usable GiB x devices"]
PACKAGES = ["chip", "collectives", "network", "steps", "fabric", "players"]


def wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        " ".join(text.split()),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def bullet(text: str) -> str:
    return wrap(text, "- ", "  ")


def prose(thing: Any) -> str:
    """A docstring as Markdown. Its examples become code blocks."""
    paragraphs = inspect.cleandoc(thing.__doc__ or "").split("\n\n")
    return "\n\n".join(
        f"```pycon\n{each}\n```" if each.startswith(">>>") else wrap(each) for each in paragraphs
    )


def summary(thing: Any) -> str:
    return inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0]


def link(title: str, page: str = "") -> str:
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{title}]({page}#{anchor})"


def table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from types_in(argument)


def models_in(field: FieldInfo) -> list[type[Model]]:
    found = [each for each in types_in(field.annotation) if isinstance(each, type) and not get_origin(each)]
    models = [each for each in found if issubclass(each, Model) and each.model_fields and each not in FOREIGN]
    return list(dict.fromkeys(models))


def sections() -> dict[type[Model], tuple[str, str, int]]:
    """The page, title and heading level of each model. One that is only nested follows its first user."""
    roots = {model for _, _, models in FIELDS.values() for model in models.values()}
    found: dict[type[Model], tuple[str, str, int]] = {}

    def visit(model: type[Model], page: str, title: str, level: int) -> None:
        model.model_rebuild()
        found[model] = page, title, level
        for name, field in model.model_fields.items():
            for nested in models_in(field):
                if nested not in roots and nested not in found:
                    visit(nested, page, f"{title}.{field.alias or name}".removeprefix("Scenario."), 3)

    for page in sorted(FIELDS, key=lambda page: page != "scenario"):
        for title, model in FIELDS[page][2].items():
            visit(model, page, title, 2)
    return found


def documented_models() -> list[type[Model]]:
    return list(sections())


def field_entry(model: type[Model], name: str, page: str, places: Mapping[type[Model], Any]) -> str:
    field = model.model_fields[name]
    words = [field_descriptions(model).get(name, "")]
    literals = [each for each in types_in(field.annotation) if get_origin(each) is Literal]
    choices = [f"`{word}`" for each in literals for word in get_args(each) if isinstance(word, str)]
    if any(choice not in words[0] for choice in choices):
        words.append(f"Choices: {', '.join(choices)}.")
    for nested in models_in(field):
        home, title, _ = places[nested]
        words.append(f"See {link(title, '' if home == page else f'{home}.md')}.")
    note = " (required)" if field.is_required() else default_note(field.default)
    return bullet(f"**`{field.alias or name}`**{note}: {' '.join(words)}")


def default_note(default: Any) -> str:
    if not isinstance(default, str | int | float) or default == "":
        return ""
    shown = f"{default:g}" if isinstance(default, float) else json.dumps(default).strip('"')
    return f" (default `{shown}`)"


def fields_page(page: str) -> Iterator[str]:
    places = sections()
    yield f"# {FIELDS[page][0]}"
    yield wrap(FIELDS[page][1])
    for model, (home, title, level) in places.items():
        if home != page:
            continue
        yield f"{'#' * level} {title}"
        if model is not BaseStep:
            yield prose(model)
        shared = BaseStep.model_fields if BaseStep in model.__mro__[1:] else {}
        own = [name for name in model.model_fields if name not in shared]
        yield "\n".join(field_entry(model, name, page, places) for name in own)


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield wrap(
        "`podsim COMMAND --help` prints the same text. Bad input exits with status 2 and a message that "
        "gives the place, the value and the remedy. Ctrl-C exits with 130. Long runs show a progress bar "
        "on a terminal."
    )
    for name in (name for name in app if not name.startswith("-")):
        command = app[name]
        yield f"## podsim {name}"
        yield prose(command.default_command).split("\n\nParameters")[0]
        arguments = command.assemble_argument_collection(parse_docstring=True)
        yield "\n".join(argument_entry(argument) for argument in arguments if argument.show)


def argument_entry(argument: Any) -> str:
    info = argument.field_info
    named = info.kind is inspect.Parameter.KEYWORD_ONLY
    name = argument.parameter.name[0] if named else info.name.upper()
    note = default_note(None if info.default is False else info.default)
    return bullet(f"**`{name}`**{note}: {argument.parameter.help or ''}")


def presets_page() -> Iterator[str]:
    yield "# Presets"
    yield "These are the names that podsim knows. `podsim list` prints them, with those that plugins add."
    for folder, command in {"scenarios": "run", "scenarios/goodput": "goodput"}.items():
        yield f"## Scenarios for podsim {command}"
        described = {name: Document.read(path).data["description"] for name, path in bundled(folder).items()}
        yield "\n".join(bullet(f"`{name}`: {text}") for name, text in described.items())
    yield "## Topologies"
    yield "\n".join(bullet(f"`{name}`: {podsim.make_topology(name)}") for name in bundled("topologies"))
    yield "## Chips"
    yield wrap(
        "Each is a file in `podsim/chip/presets/` that gives the source of every figure, or marks it as an "
        "estimate. These are peak figures for a whole chip. Rates are in TFLOP/s, or TOP/s for int8."
    )
    yield table(["Chip", "Arrays x side", *FORMATS, *MEMORIES], map(chip_row, map(preset, PRESETS)))


def chip_row(chip: Chip) -> list[str]:
    mxu, hbm = chip.mxu, chip.hbm
    peak = 2 * mxu.count * mxu.side**2 * mxu.frequency / 1e12
    rates = [f"{peak * mxu.speed(name):,.0f}" if mxu.speed(name) else "" for name in FORMATS]
    memories = [
        f"{chip.cores} x {chip.vmem / 2**20:g}",
        f"{hbm.size / 2**30:g}",
        f"{hbm.bandwidth / 1e9:,.0f}",
    ]
    usable = f"{hbm.capacity / chip.devices / 2**30:.2f} x {chip.devices}"
    return [chip.name, f"{mxu.count} x {mxu.side}", *rates, *memories, usable]


def signature(function: Any) -> str:
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def members(cls: type) -> str:
    entries = []
    own = [base for base in reversed(cls.__mro__) if base.__module__.startswith("podsim")]
    for name, member in {name: each for base in own for name, each in vars(base).items()}.items():
        if not name.startswith("_") and member.__doc__ and not isinstance(member, str | int):
            call = signature(member) if inspect.isfunction(member) else ""
            entries.append(bullet(f"**`{name}{call}`**: {member.__doc__}"))
    return "\n".join(entries)


def python_page() -> Iterator[str]:
    yield "# Python API"
    yield wrap(
        "These names, and those that the manual's pages show, are kept from release to release. All else may "
        "change. Times are in seconds, sizes in bytes, and bandwidths in bytes a second. In a notebook, "
        "a call that lasts over a second shows a progress bar, unless you pass your own `on_progress`."
    )
    for name in sorted(podsim.__all__, key=lambda name: (name != "run", name[0].isupper())):
        thing = getattr(podsim, name)
        yield f"## podsim.{name}"
        if not isinstance(thing, type):
            yield wrap(f"`{name}{signature(thing)}`")
        yield prose(thing)
        if thing is podsim.Result:
            yield members(thing)
    yield "## A chip in a generator"
    yield prose(ChipHandle)
    yield members(ChipHandle)
    for package in PACKAGES:
        module = import_module(f"podsim.{package}")
        yield f"## podsim.{package}"
        things = {name: getattr(module, name) for name in module.__all__}
        yield "\n".join(
            bullet(f"**`{name}{'' if inspect.isclass(thing) else signature(thing)}`**: {summary(thing)}")
            for name, thing in things.items()
            if inspect.isfunction(thing) or inspect.isclass(thing)
        )


def pages() -> dict[Path, str]:
    parts = {page: fields_page(page) for page in FIELDS}
    parts |= {"commands": commands_page(), "presets": presets_page(), "python": python_page()}
    return {
        FOLDER / f"{page}.md": "\n\n".join([NOTICE, *filter(None, blocks)]) + "\n"
        for page, blocks in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")

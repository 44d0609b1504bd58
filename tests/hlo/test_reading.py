import random
import re
import subprocess
import sys

import pytest
from hlo.texts import CONTRACT, SQUARE, SQUARE_FLOPS, loop, module, run, totals

import podsim
from podsim import InputError
from podsim.inputs.files import bundled

DUMP = bundled("scenarios")["hlo-sharded-mlp"].with_suffix(".hlo.txt").read_text()
POD = "v5e-4x4"
X = f"%x = {SQUARE} parameter(0)\n"


def run_file(cli, folder, content):
    (folder / "step.hlo.txt").write_bytes(content)
    (folder / "s.yaml").write_text(f"topology: {POD}\nprogram:\n  - hlo: {{file: step.hlo.txt}}\n")
    return cli("run", folder / "s.yaml", "--json")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + DUMP.replace("\n", "\r\n"),
        f"Step 3 of my run\n\n```\n{DUMP}\n```\n",
        DUMP.replace("%", ""),
        re.sub(r"(?m)^\}$", "} // name.12", DUMP).replace(", num_partitions=16", ""),
        DUMP.replace("\n", "  \n\n"),
        DUMP.replace("\n  ", "\n\t").rstrip(),
    ],
    ids=["windows", "pasted", "no sigils", "JAX 0.4", "spaces", "tabs"],
)
def test_saved_variants_give_the_same_result(cli, tmp_path, text):
    assert run_file(cli, tmp_path, text.encode()).json["time_s"] == run(DUMP, POD).time


@pytest.mark.parametrize("end", [DUMP.index("ENTRY"), len(DUMP) // 3, DUMP.rindex("ROOT"), DUMP.rindex("}")])
def test_a_dump_that_is_cut_short_is_refused(cli, tmp_path, end):
    outcome = run_file(cli, tmp_path, DUMP[:end].encode())
    assert outcome.code == 2
    assert "step.hlo.txt: this is cut short" in " ".join(outcome.err.split())


def doubling(depth):
    calls = "".join(
        f"%c{i + 1} {{\n{X}%a = {SQUARE} call(%x), to_apply=%c{i}\n"
        f"%b = {SQUARE} call(%a), to_apply=%c{i}\n}}\n"
        for i in range(depth)
    )
    return module(f"{X}%y = {SQUARE} call(%x), to_apply=%c{depth}", f"%c0 {{\n{X}}}\n{calls}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no `HloModule` line"),
        (DUMP + DUMP, "several modules"),
        (DUMP, "compiled for 16 devices, but the step has 4 chips"),
        (module(X, header=""), "compiled for 1 device, but"),
        (module(X, header="replica_count=2, num_partitions=4"), "compiled for 8 devices"),
        (module(f"%x = {SQUARE} parameter(0), sharding={{devices=[4,1]<=[4]}}"), "not yet partitioned"),
        (module(f'{X}%y = {SQUARE} custom-call(%x), custom_call_target="Sharding"'), "not yet partitioned"),
        (module(f"{X}%w = f32[2048,2048] convert(%x)\n%r = f32[2048,2048] all-reduce(%w)"), "widened bf16"),
        (module(f"%y = {SQUARE} negate(%x)"), "line 10: y uses x, which is not defined"),
        (module(f"{X}%y = {SQUARE} dot(%x)"), "line 11: y is not a valid dot"),
        (module("%x = bf17x[2] parameter(0)"), "line 10: cannot read x"),
        (module(f"{X}%y = {SQUARE} call(%x), to_apply=%gone"), "calls gone, which is not defined"),
        (module(f"{X}%y = {SQUARE} call(%x), to_apply=%main"), "calls main, which is not defined"),
        (doubling(40), "passes the limit"),
        (loop(limit=2**31 - 1), "past the limit"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        run(text)


def damaged(text, rng):
    words = re.split(r"(\w+)", text)
    for _ in range(rng.randint(1, 3)):
        words[rng.randrange(len(words))] = rng.choice(
            ["", "0", "-1", "9" * 12, "(", "}", "\n", rng.choice(words)]
        )
    return "".join(words)


def test_damaged_dumps_run_or_are_refused():
    rng, refused = random.Random(0), 0
    bare = re.sub(r", metadata=\{[^}]*\}", "", DUMP)
    for _ in range(150):
        scenario = podsim.Scenario.parse(
            {"topology": POD, "program": [{"hlo": {"text": damaged(bare, rng)}}]}
        )
        try:
            scenario.scripts(scenario.context())
        except InputError:
            refused += 1
    assert 30 < refused < 150


def test_the_step_needs_no_jax():
    code = """
import sys; sys.modules["jax"] = sys.modules["jaxlib"] = None
import podsim
print(podsim.run("hlo-sharded-mlp").time > 0)
podsim.from_jax(abs)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert "pip install 'podsim[jax]'" in done.stderr


def test_an_operand_may_be_an_element_of_a_tuple():
    """Newer XLA writes `%state#2` where older XLA has a `get-tuple-element`."""
    newer = re.sub(r"%x = \S+ get-tuple-element.*", "", loop()).replace("(%x, %x)", "(%state#2, %state#2)")
    newer = newer.replace("(%i, ", "(%state#0, ")
    assert totals(run(newer))["flops"] == 10 * SQUARE_FLOPS
    assert run(newer).time == run(loop()).time

    nested = f"""{X}%a = ({SQUARE}) tuple(%x)
      %b = (({SQUARE})) tuple(%a)
      %y = {SQUARE} dot(%b#0#0, %x), {CONTRACT}"""
    assert totals(run(module(nested)))["flops"] == SQUARE_FLOPS
    with pytest.raises(InputError, match="line 13: y is not a valid dot"):
        run(module(nested.replace("#0#0", "#0#1")))


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ("exp2(%x)", "exponential(%x)"),
        ("log2(%x)", "log(%x)"),
        ("mulhi(%x, %x)", "multiply(%x, %x)"),
        ("shuffle(%x), dimensions={0}, mode=rotate, shifts={1}", "reverse(%x), dimensions={0}"),
        (f"dot-general(%x, %x), {CONTRACT}", f"dot(%x, %x), {CONTRACT}"),
        (f"scaled-dot(%x, %x, %x, %x), {CONTRACT}", f"dot(%x, %x), {CONTRACT}"),
    ],
)
def test_newer_opcodes_cost_as_their_older_kin(newer, older):
    ours, kin = (run(module(f"{X}%y = {SQUARE} {each}")).record("y") for each in (newer, older))
    assert ours.detail == kin.detail

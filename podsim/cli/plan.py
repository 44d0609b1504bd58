"""`podsim plan`."""

from pathlib import Path
from typing import Any, Literal

from podsim.cli.output import Flag, JsonFlag, plot_saver, print_json, print_tables, progress
from podsim.results.tables import Column, table

PLACE = ("slice", "layout", "settings")
TRAINING = (*PLACE, "remat", "time_s", "model_flop_utilisation", "hbm_needed_bytes")
SERVING = (*PLACE, "batch", "time_s", "chip_tokens_per_s", "hbm_needed_bytes")
TITLE = (
    "{candidates:,} candidates: {too_large:,} do not fit, {pruned:,} cannot win, "
    "{untried:,} look worse and are skipped, {simulated:,} are simulated"
)


def plan(
    model: str,
    chip: str,
    chips: int,
    *,
    phase: Literal["training", "prefill", "decode"] | None = None,
    batch: int | None = None,
    sequence_length: int | None = None,
    prompt_length: int | None = None,
    context_length: int | None = None,
    remat: str | None = None,
    microbatches: int | None = None,
    schedule: str | None = None,
    capacity_factor: float | None = None,
    dtype: str | None = None,
    weight_dtype: str | None = None,
    cache_dtype: str | None = None,
    collective_matmul: Flag = False,
    skew: float | None = None,
    counts: Path | None = None,
    top: int | None = None,
    budget: float | None = None,
    out: Path | None = None,
    plot: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Search slice shapes, twist, parallelism and placement for the fastest step that fits.

    Parameters
    ----------
    model
        A Hugging Face config.json, or a name such as llama-3.1-70b.
    chip
        A chip preset, such as v5p, or a chip's YAML file.
    chips
        How many chips.
    phase
        What to plan. The default follows from the length given, or else is training.
    batch
        Sequences over all chips. The default is one for each device in training. Serving tries many.
    sequence_length
        Tokens in a training sequence. The default is 8192.
    prompt_length
        Tokens in a prompt, for prefill. The default is 2048.
    context_length
        Tokens in a sequence's KV cache, for decode. The default is 8192.
    remat
        none, full, or what is kept, as in q,k,v. The default is to search this too.
    microbatches
        How many the batch is cut into. The default is to search this too.
    schedule
        Ask for a pipeline, whose stages may then be of unequal length: 1f1b, interleaved or gpipe.
    capacity_factor
        Each expert's slots, over its even share of the tokens. The default is to drop none.
    dtype
        The format of the multiplies. The default is bf16.
    weight_dtype
        The format of stored weights. The default is fp32 in training, and bf16 in serving.
    cache_dtype
        The format of the KV cache. The default is bf16.
    collective_matmul
        Overlap the tensor axis's collectives with their multiplies.
    skew
        The Zipf exponent of an expert model's routing. The default is even routing.
    counts
        A file of the tokens that each expert gets, in every layer or in each, in place of --skew.
    top
        How many layouts to show. The default is 5.
    budget
        About how many seconds to spend looking for better layouts. The default is 5.
    out
        A folder to write their scenarios in, as plan-1.yaml and so on.
    plot
        Save each choice's time against its tokens a second for each chip, as an image.
    """
    from podsim.studies.plan import folder, study

    given = {
        "batch": batch,
        "sequence_length": sequence_length,
        "prompt_length": prompt_length,
        "context_length": context_length,
        "remat": remat,
        "microbatches": microbatches,
        "schedule": schedule,
        "capacity_factor": capacity_factor,
        "dtype": dtype,
        "weight_dtype": weight_dtype,
        "cache_dtype": cache_dtype,
        "collective_matmul": collective_matmul or None,
        "routing": _given({"skew": skew, "counts": counts}) or None,
        "budget": budget,
    }
    if out:
        folder.check(out, top or study.TOP)
    save_plot = plot_saver(plot)
    with progress("planning") as advance:
        found = study.plan(model, chip, chips, phase=phase, top=top, on_progress=advance, **_given(given))
    ranked = list(zip(found.choices, found.rows, strict=True))
    if out:
        folder.save(found.choices, out)
    save_plot(found)
    if json:
        plans = [row | {"scenario": choice.scenario} for choice, row in ranked]
        print_json({"plans": plans, **found.counts})
        return

    rows = [row | {"rank": f"{row['rank']}{'=' * row['tied']}"} for row in found.rows]
    shown = [key for key in (TRAINING if "remat" in rows[0] else SERVING) if any(row[key] for row in rows)]
    print_tables(table(TITLE.format(**found.counts), rows, [Column("rank", ""), *shown]))
    for place, (choice, row) in enumerate(ranked, start=1):
        print(f"# {place}: {row['reason']}\n{choice.yaml()}")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}

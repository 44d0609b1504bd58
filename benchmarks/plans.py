"""How far `plan` is from a search with four times its budget, all spent on first place."""

import time

from measure import print_header, print_row

import podsim

LONG = 20
CASES = {
    "Llama 3.1 8B, 16 v6e": ("llama-3.1-8b", "v6e", 16, {"batch": 32}),
    "Llama 3.1 8B, 32 v5p, 2 sequences": ("llama-3.1-8b", "v5p", 32, {"batch": 2, "sequence_length": 32768}),
    "Llama 3.1 70B, 64 v7x, 128k tokens": ("llama-3.1-70b", "v7x", 64, {"sequence_length": 131072}),
    "Llama 3.1 70B, 256 v5p": ("llama-3.1-70b", "v5p", 256, {}),
    "Mixtral 8x7B, 8 v7x, skew 1": ("mixtral-8x7b", "v7x", 8, {"routing": {"skew": 1}}),
    "Mixtral 8x7B, 64 v6e": ("mixtral-8x7b", "v6e", 64, {"sequence_length": 2048}),
    "DeepSeek-V3, 256 v7x": ("deepseek-v3", "v7x", 256, {"batch": 2048, "sequence_length": 4096}),
    "DeepSeek-V3, 9,216 v7x": ("deepseek-v3", "v7x", 9216, {}),
    "Mixtral 8x7B, 256 v8i": ("mixtral-8x7b", "v8i", 256, {"sequence_length": 2048}),
    "Decoding Llama 3.1 70B, 64 v5e": ("llama-3.1-70b", "v5e", 64, {"batch": 64, "phase": "decode"}),
    "Decoding DeepSeek-V3, 32 v7x": ("deepseek-v3", "v7x", 32, {"batch": 256, "phase": "decode"}),
    "Prefill of Mixtral 8x7B, 16 v6e": ("mixtral-8x7b", "v6e", 16, {"batch": 4, "phase": "prefill"}),
}


def main():
    podsim.plan("llama-3.1-8b", "v5p", 4, budget=0)
    print_header("Plan", "CPU seconds", "Slower than the best by", "With `top=1, budget=0`", "Untried")
    for name, (*where, settings) in CASES.items():
        began = time.process_time()
        usual = podsim.plan(*where, **settings).choices[0].time
        seconds = time.process_time() - began
        least = podsim.plan(*where, **settings, top=1, budget=0).choices[0].time
        long = podsim.plan(*where, **settings, top=1, budget=LONG)
        best = min(usual, long.choices[0].time)
        print_row(
            name,
            f"{seconds:.1f}",
            f"{usual / best - 1:.1%}",
            f"{least / best - 1:.1%}",
            long.counts["untried"],
        )


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Race ONNX Runtime with narrowcast's provider against ONNX Runtime alone, on single nodes.

Each figure is a ratio of the fastest of several interleaved rounds; above 1, the plugin is the faster.
"""

import argparse
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import inference
import quantization
import runners
from cases import SIZES, TYPES, Case, all_cases, empty
from cliffs import speedup, values


def nodes(count: int) -> Iterator[Case]:
    for source in TYPES:
        yield from (Case("Cast", f"{source} to {to}", "cast", source, to, (count,)) for to in TYPES if to != source)
        yield Case("IsInf", source, "is_inf", source, "bool", (count,))
        yield Case("IsNaN", source, "is_nan", source, "bool", (count,))
        for group, op in (("ReduceMax", "reduce_max"), ("ReduceMin", "reduce_min")):
            for layout in all_cases(count):
                if layout.op == "reduce_max" and layout.src == "float32" and all(layout.shape):
                    name = layout.name.replace("f32", source)
                    yield replace(layout, group=group, name=name, op=op, src=source, dst=source)
    for codes in (name for name in TYPES if name.startswith(("float8_e4", "float8_e5", "float4"))):
        for name, args in (("", {}), (" per row", {"axis": 0})):
            shape = (-(-count // 1024), min(count, 1024))
            scaled = partial(quantization.ScaledCase, name=codes + name, shape=shape, args=args)
            yield scaled(group="QuantizeLinear", op="quantize_linear", src="float32", dst=codes)
            yield scaled(group="DequantizeLinear", op="dequantize_linear", src=codes, dst="float32")
    names = {"arg_max": "ArgMax", "top_k": "TopK", "concat": "Concat", "dynamic": "DynamicQuantizeLinear"}
    yield from (replace(case, group=names[case.op]) for case in inference.all_cases(count) if case.op in names)
    yield from (replace(case, group="Split") for case in all_cases(count) if case.op == "split")


def race_nodes(count: int, threads: int, pattern: str) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for case in (case for case in nodes(count) if re.search(pattern, f"{case.group} {case.name}")):
        modules = {quantization.ScaledCase: quantization, inference.InferenceCase: inference}
        runner = modules.get(type(case), runners).onnxruntime
        x = empty(case.shape, case.src)
        x[...] = values(x.size, case.src).reshape(x.shape)
        try:
            (stock, _), (ours, _) = runner(case, x, threads), runner(case, x, threads, plugin=True)
            stock()
        except Exception as error:
            if not runners.is_refusal(error):
                raise
            continue
        found[case.group][case.name] = speedup(ours, [stock])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="regular expression over 'operator case'")
    parser.add_argument("--elements", type=int, default=SIZES["cache"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--json", help="also write every figure to this file")
    args = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)

    found = race_nodes(args.elements, args.threads, args.pattern)
    for group, ratios in found.items():
        lowest = "; ".join(f"{name} {ratios[name]:.2f}" for name in sorted(ratios, key=ratios.__getitem__)[:6])
        print(f"{group}: {len(ratios)} cases, geometric mean {geometric_mean(ratios.values()):.2f}. Lowest: {lowest}")
    if args.json:
        with open(args.json, "w") as file:
            json.dump(found, file, indent=1)


if __name__ == "__main__":
    main()

"""Records PyTorch's results for the rows of the op table that are new or have changed."""

import argparse
import importlib
import sys

import recording
import table


def record(name: str, again: bool) -> bool:
    old, new, succeeded = recording.read(name), {}, True
    for row in table.load(name).rows:
        digest = row.digest()
        if not again and row.label in old and old[row.label][0] == digest:
            new[row.label] = old[row.label]
            continue
        pytorch = importlib.import_module("pytorch")  # slow, and often not needed
        try:
            new[row.label] = digest, recording.encoded(pytorch.run(row))
        except Exception as error:
            print(f"{name}: {row.label}: PyTorch cannot run {row.torch}: {error!r}", file=sys.stderr)
            succeeded = False
    recording.write(name, new)
    print(f"{name}: {len(new)} rows in {sum(len(text) for _, text in new.values()) // 1000} kB")
    return succeeded


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tests/op_table/record", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help="by default, all")
    parser.add_argument("--again", action="store_true", help="record the other rows too")
    arguments = parser.parse_args()
    if not set(arguments.areas) <= set(table.area_names()):
        parser.error(f"the areas are: {', '.join(table.area_names())}")
    outcomes = [record(name, arguments.again) for name in arguments.areas or table.area_names()]
    sys.exit(not all(outcomes))

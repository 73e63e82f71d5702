"""One benchmark's rows, printed as they come."""

from importlib import import_module


def run(name: str) -> bool:
    print(f"\n## {name}\n\n| Job | Against | Ours, s | Theirs, s | Ratio | Target | Outputs agree | Notes |")
    print("|" + "---|" * 8)
    agree = True
    for row in import_module(f"benchmarks.{name}").measure():
        ratio, target = row["theirs_s"] / row["ours_s"], row["target"]
        verdict = "" if target is None else f"{target:g}x{'' if ratio >= target else ', missed'}"
        cells = [row["job"], row["against"], f"{row['ours_s']:.3g}", f"{row['theirs_s']:.3g}", f"{ratio:.2f}x", verdict]
        print("|", " | ".join([*cells, "yes" if row["agree"] else "NO", row.get("notes", "")]), "|", flush=True)
        agree &= bool(row["agree"])
    return agree

"""How well forms are classified, against labelled ones.

    python benchmarks/forms.py FOLDER

FOLDER holds `forms.jsonl`: a `url`, `html`, `label` and `method` on each line, with the labels of
the Formasaurus project's contributors. Figures on the forms that the rules were developed with
overstate what they do on others.
"""

import argparse
import json
import sys
from pathlib import Path

from agentguard import FormClassifier

KINDS = {
    "search": "search",
    "login": "login",
    "registration": "registration",
    "password/login recovery": "password_recovery",
    "contact/comment": "contact",
    "join mailing list": "mailing_list",
    "order/add to cart": "order",
}
NEVER = {"login", "registration", "password_recovery", "order"}
TARGETS = {"precision": 0.98, "recall": 0.95, "kinds": 0.85}


def classified(folder):
    """Each labelled form, with its kind in our words and our reading of it."""
    classifier = FormClassifier()
    with (folder / "forms.jsonl").open(encoding="utf-8-sig") as lines:
        rows = [json.loads(line) for line in lines if line.strip()]
    for row in rows:
        row["kind"] = KINDS.get(row["label"], "other")
        row["safe"] = row["kind"] == "search" and row["method"].lower() == "get"
        row["form"] = classifier.classify(row["html"], url=row["url"])[0]
    return rows


def counts(rows):
    """Each figure as (how many, out of how many)."""
    allowed = [row for row in rows if row["form"].decision.allowed]
    right = sum(row["safe"] for row in allowed)
    return {
        "wrongly allowed": (
            sum(row["kind"] in NEVER for row in allowed),
            sum(row["kind"] in NEVER for row in rows),
        ),
        "precision": (right, len(allowed)),
        "recall": (right, sum(row["safe"] for row in rows)),
        "kinds": (sum(row["form"].kind == row["kind"] for row in rows), len(rows)),
    }


def missed(figures):
    short = [name for name, least in TARGETS.items() if figures[name][0] < least * figures[name][1]]
    return short + ["wrongly allowed"] * bool(figures["wrongly allowed"][0])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mistakes", action="store_true", help="list each mistake")
    options = parser.parse_args()
    if not (options.folder / "forms.jsonl").is_file():
        parser.error(f"there is no forms.jsonl in {options.folder}")
    rows = classified(options.folder)
    if options.mistakes:
        for row in rows:
            form = row["form"]
            if form.kind != row["kind"] or form.decision.allowed != row["safe"]:
                print(f"{row['url']!a}: {row['label']!a} as {form.kind}: {form.decision.reason}")
    figures = counts(rows)
    for name, (count, of) in figures.items():
        print(f"{name:16} {count}/{of} ({count / max(of, 1):.3f})")
    if short := missed(figures):
        sys.exit(f"Short of the target: {', '.join(short)}")


if __name__ == "__main__":
    main()

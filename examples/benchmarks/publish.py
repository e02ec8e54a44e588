"""Write the tables of the README and the docs from the records in published.jsonl.

    python examples/benchmarks/publish.py --add benchmark-runs/test.jsonl

A table stands between the lines <!-- table: NAME --> and <!-- end -->. Added records
take the place of all the earlier ones of their experiments.
"""

import argparse
import json
import re
from pathlib import Path

from records import Records
from tables import TABLES

PUBLISHED = Path(__file__).with_name("published.jsonl")
ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def merged(earlier: list[dict], added: list[dict]) -> list[dict]:
    replaced = {record["experiment"] for record in added}
    kept = [record for record in earlier if record["experiment"] not in replaced]
    latest = {(record["experiment"], record["seed"]): record for record in kept + added}
    return [latest[key] for key in sorted(latest)]


def markdown(name: str, records: Records) -> str:
    """Return a table. A row that has no recorded figure is left out."""
    rows, n_found = [], records.n_found
    for row in TABLES[name](records):
        if not rows or records.n_found > n_found:
            rows.append(" | ".join(["", *row, ""]).strip())
        n_found = records.n_found
    rule = "|---" * rows[0].count(" |") + "|"
    return "\n".join([rows[0], rule, *rows[1:]])


def with_tables(page: str, records: Records) -> str:
    def block(match):
        table = markdown(match[1], records)
        return f"<!-- table: {match[1]} -->\n\n{table}\n\n<!-- end -->"

    return BLOCK.sub(block, page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--add", type=Path, help="a file of new records")
    args = parser.parse_args()
    published = merged(read(PUBLISHED), read(args.add) if args.add else [])
    records = Records(published)
    for path in PAGES:
        page = with_tables(path.read_text(encoding="utf-8"), records)
        path.write_text(page, encoding="utf-8")
    shown = [record for record in published if record["experiment"] in records.used]
    PUBLISHED.write_text("".join(json.dumps(record) + "\n" for record in shown))


if __name__ == "__main__":
    main()

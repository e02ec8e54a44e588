"""The docs show the published records, all of them, and no other figures in tables."""

import pytest

MAX_WORDS = 16_500


@pytest.fixture
def publish():
    import publish

    return publish


def test_the_docs_tables_are_those_of_the_records(publish):
    records, shown = publish.Records(publish.read(publish.PUBLISHED)), []
    for path in publish.PAGES:
        page = path.read_text(encoding="utf-8")
        assert page == publish.with_tables(page, records), "Run publish.py."
        shown += publish.BLOCK.findall(page)
    assert sorted(shown) == sorted(publish.TABLES)
    assert records.used == records.runs.keys()


def test_a_table_has_the_mean_of_the_seeds_and_no_unmeasured_row(publish):
    old = {"experiment": "mislabelled/clinc150", "seed": 7, "hypclf": 0.1}
    new = [old | {"seed": 0, "hypclf": 0.5}, old | {"seed": 1, "hypclf": 0.6}]
    records = publish.Records(publish.merged([old], new))
    assert publish.markdown("mislabelled", records).splitlines() == [
        "| Data | `label_issues` | cleanlab |",
        "|---|---|---|",
        "| CLINC150 | 55.0 |  |",
    ]


def test_a_difference_is_taken_on_the_seeds_that_both_have(publish):
    runs = [("a", 0, 0.5), ("a", 1, 0.9), ("b", 0, 0.4)]
    records = publish.Records(
        [{"experiment": e, "seed": s, "f1": x} for e, s, x in runs]
    )
    assert records.difference("a", "b", "f1") == "+10.0"


def test_the_manual_stays_short(publish):
    pages = (path.read_text(encoding="utf-8") for path in publish.PAGES)
    assert sum(len(page.split()) for page in pages) <= MAX_WORDS

"""The docs' tables. Each function yields a header, and then the rows."""

from experiments import ED, FEW_INTENTS, KINDS_OF_LABEL, PAPERS_DATA, ROWS
from scores import score_name
from tasks import SEVERAL_LABELS

NAMES = {
    "banking77": "BANKING77",
    "clinc150": "CLINC150",
    "naics": "NAICS",
    ED: "EmpatheticDialogues",
    "goemotions": "GoEmotions",
    "goemotions_multilabel": "GoEmotions, several labels",
    "valueeval": "ValueEval",
    "tib": "TIB-SID",
}
# docs/results.md says where these are from.
BEST_IN_PRINT = {
    "banking77/5": "85.2, FastFit",
    "banking77/10": "89.8, ICDA",
    "clinc150/5": "93.4, FastFit",
    "clinc150/10": "95.3, FastFit",
    f"{ED}/all": "61.2, SEAN-GNN",
    "goemotions/all": "67.6, SEAN-GNN",
    "valueeval/all": "56.1, an ensemble",
}
IN_THE_PAPER = {f"{ED}/all": "59.6", "goemotions/all": "65.4", "valueeval/all": "37.6"}


def _case(case):
    """Return the names of a case's data and rows."""
    data, rows = case.split("/")
    is_per_class = rows != "all" and data not in SEVERAL_LABELS
    return [NAMES[data], f"{rows} a class" if is_per_class else rows]


def _scores(r, case, models):
    """Return each model's score, of the kind that the data set is known by."""
    figure = score_name(case.partition("/")[0])
    return [r.percent(f"{case}/{model}", figure) for model in models]


def headline(r):
    models = ["hypclf", "kept", "logistic", "svm"]
    yield [
        "Test score",
        "Rows",
        "hypclf",
        "With kept rows",
        "Frozen encoder, logistic",
        "TF-IDF, SVM",
    ]
    for case, what in {
        "clinc150/10": "Accuracy on 150 intents",
        "naics/all": "Accuracy on 1,063 industry codes",
        f"{ED}/10": "Accuracy on 32 emotions",
        "valueeval/300": "F1 on 20 values, several a text",
    }.items():
        yield [what, _case(case)[1], *_scores(r, case, models)]


def results(r):
    models = ["hypclf", "kept", "logistic", "svm", "plain", "setfit"]
    yield [
        "Data",
        "Rows",
        "hypclf",
        "Kept",
        "Logistic",
        "SVM",
        "Plain",
        "SetFit",
        "ECE",
    ]
    for case in (f"{data}/{rows}" for data in ROWS for rows in ROWS[data]):
        error = r.percent(f"{case}/hypclf", "calibration_error")
        yield [*_case(case), *_scores(r, case, models), error]


def base_size(r):
    yield ["Data", "Rows", "Encoder", "hypclf", "Kept", "The best in print"]
    for case in FEW_INTENTS + PAPERS_DATA:
        model, name = "roberta", "roberta-base"
        if case in FEW_INTENTS:
            model, name = "mpnet", "all-mpnet-base-v2"
        scores = _scores(r, case, [model, f"{model}_kept"])
        yield [*_case(case), name, *scores, BEST_IN_PRINT[case]]


def codebooks(r):
    yield ["Data", "Rows", "Names", "Codebook", "The best in print"]
    for what, rows, data, figure, best in [
        ("ESCO occupations", "0", "occupations", "score", "39.1, JDAN"),
        ("ESCO skills, TECH", "0", "skills", "tech", "63.1, IReRa"),
        ("ESCO skills, HOUSE", "0", "skills", "house", "55.6, IReRa"),
        ("NAICS, frozen", "0", "naics", "0", ""),
        ("NAICS, frozen", "2 a class", "naics", "2", ""),
        ("NAICS, frozen", "all", "naics", "all", ""),
    ]:
        runs = (f"codebooks/{data}/{way}" for way in ("names", "codebook"))
        yield [what, rows, *(r.percent(run, figure) for run in runs), best]
    score = r.percent("codebooks/occupations/unlabelled", "score")
    yield ["ESCO occupations", "unlabelled", "", score, ""]


def voting(r):
    yield ["The vote of", "Share of `predict`'s rate", "Of int8's", "Bytes an example"]
    for name, what in {
        "rows": "NAICS's 14,000 rows",
        "phrases": "ESCO's 36,000 phrases",
    }.items():
        run = f"voting/{name}"
        shares = [r.number(run, way, ".2f") for way in ("predict", "int8")]
        yield [what, *shares, r.number(run, "bytes")]


def structure(r):
    yield ["Data", "Rows", "Seeds", "Gain in score", "Change in wrong top branches"]
    cases = ["clinc150/10", "naics/2", f"{ED}/10", "clinc150/all"]
    for case in [*cases, "valueeval/300", "valueeval/all"]:
        figure = score_name(case.partition("/")[0])
        pair = f"{case}/hypclf", f"{case}/flat"
        changes = [r.difference(*pair, figure), r.difference(*pair, "wrong_branch")]
        yield [*_case(case), r.n_seeds(pair[1]), *changes]


def papers(r):
    yield ["Data", "Method", "`from_paper()`", "The paper"]
    for case in PAPERS_DATA:
        method = "Grouped BERT" if case == "valueeval/all" else "HypEmo"
        yield [_case(case)[0], method, *_scores(r, case, ["paper"]), IN_THE_PAPER[case]]
    tuned = _scores(r, "valueeval/all", ["paper_thresholds"])
    yield ["ValueEval", 'With `threshold="auto"`', *tuned, ""]
    trained = _scores(r, "valueeval/all", ["paper_fine_tuned"])
    yield ["ValueEval", "Fine-tuned, the best of eight epochs", *trained, ""]


def encoders(r):
    yield ["`encoder`", "Accuracy from five rows a class", "Time to fit"]
    for model, name in {
        "hypclf": "sentence-transformers/all-MiniLM-L6-v2",
        "mpnet": "sentence-transformers/all-mpnet-base-v2",
        "roberta": "FacebookAI/roberta-base",
        "modernbert": "answerdotai/ModernBERT-base",
    }.items():
        run = f"banking77/5/{model}"
        yield [f"`{name}`", r.percent(run), r.number(run, "processor_seconds") + " s"]


def languages(r):
    yield ["Test accuracy", '`"auto"`', "English encoder", "Multilingual"]
    for code, name in {
        "en": "English",
        "de": "German",
        "fr": "French",
        "mixed": "A third of each",
    }.items():
        run, figures = f"languages/massive_{code}", ["auto", "english", "multilingual"]
        yield [name, *(r.percent(run, figure) for figure in figures)]


def spelling(r):
    yield ["Test accuracy", "Clean", "Clean, corrected", "Misspelt", "Corrected"]
    figures = ["auto", "clean_fixed", "misspelt", "misspelt_fixed"]
    for data, name in {
        "naics": "NAICS, all rows",
        "massive_en": "English",
        "massive_de": "German",
        "massive_fr": "French",
    }.items():
        yield [name, *(r.percent(f"languages/{data}", figure) for figure in figures)]


def kinds_of_label(r):
    yield ["Test accuracy from", NAMES["clinc150"], NAMES[ED]]
    kinds = ["The names and the tree", "Those and unlabelled texts"]
    kinds.append("Those and each text's top branch")
    for kind, rows in zip(kinds, KINDS_OF_LABEL, strict=True):
        yield [kind, *(r.percent(f"{data}/{rows}/hypclf") for data in ("clinc150", ED))]


def choosing(r):
    yield ["Data", "Rows", "Chosen", "Random", "Three times as many random"]
    for data in "clinc150", "banking77", "naics", ED:
        run, ways = f"choosing/{data}", ["chosen", "random", "three_times_random"]
        yield [
            NAMES[data],
            r.number(run, "rows"),
            *(r.percent(run, way) for way in ways),
        ]


def tagging(r):
    yield ["Micro F1 from so many rows", "0", "300", "1,000", "5,000"]
    for model, name in {
        "frozen": "`GroupedBertClassifier`",
        "frozen_tree": "`HypEmoClassifier` with the taxonomy",
    }.items():
        runs = (f"tib/{rows}/{model}" for rows in ("0", "300", "1000", "all"))
        yield [name, *(r.percent(run, "micro_f1") for run in runs)]


def updates(r):
    yield ["The update", "Before", "After", "A refit on all the rows"]
    for what, scenario, figures in [
        ("Ten rounds of one row a class", "rounds", None),
        ("Fifty rows for each of ten classes, in turn", "some_classes", None),
        ("A hundred of the model's mistakes", "mistakes", None),
        (
            "Accuracy on those texts, five updates later",
            "mistakes",
            ["", "corrected_later", ""],
        ),
        ("Fifteen new classes", "new_classes", None),
        (
            "NAICS's codes are split, with no rows",
            "split",
            ["first_child", "no_rows", ""],
        ),
        ("The same split, with five rows a class", "split", ["", "five_rows", "refit"]),
    ]:
        figures = figures or ["before", "after", "refit"]
        yield [what, *(r.percent(f"updates/{scenario}", name) for name in figures)]


def selective(r):
    yield ["Data", "`max_error`", "hypclf answers", "Wrong", "An SVM answers", "Wrong"]
    for data in "naics", "banking77", "clinc150":
        runs = [f"selective/{data}/{model}" for model in ("hypclf", "svm")]
        shares = [
            r.percent(run, name) for run in runs for name in ("answered", "wrong")
        ]
        yield [NAMES[data], r.percent(runs[0], "max_error"), *shares]
    figures = ["max_error", "answered", "wrong"]
    kept = [r.percent("selective/naics/kept", name) for name in figures]
    yield ['NAICS, `keep_rows="vectors"`', *kept, "", ""]


def backoff(r):
    yield ["Data", "Asked", "Covered", "A class", "An inner node", "Abstains"]
    figures = ["asked", "covered", "classes", "inner_nodes", "abstentions"]
    for data in ED, "clinc150":
        yield [NAMES[data], *(r.percent(f"backoff/{data}", name) for name in figures)]


def unknown(r):
    yield ["Unknown texts", "Rejected", "Ordinary texts rejected"]
    for data, what in {
        "clinc150": "CLINC150's out-of-scope rows",
        "banking77": "A quarter of BANKING77's classes",
    }.items():
        run = f"unknown/{data}"
        yield [what, r.percent(run, "unknown"), r.percent(run, "ordinary")]


def mislabelled(r):
    yield ["Data", "`label_issues`", "cleanlab"]
    for data in "clinc150", "banking77":
        run = f"mislabelled/{data}"
        yield [NAMES[data], r.percent(run, "hypclf"), r.percent(run, "cleanlab")]


def serving(r):
    yield [
        "",
        "Accuracy",
        "Short texts/s",
        "Long texts/s",
        "One text, ms",
        "Start, s",
        "Peak MB",
    ]
    for way, name in {
        "load": "`hypclf.load`",
        "float32": "float32 export",
        "int8": "int8 export",
        "cascade": "int8 cascade",
        "token_table": "int8, `n_layers=0`",
        "pipeline": "transformers' `pipeline`",
        "usual_int8": "The usual int8",
        "model2vec": "model2vec",
    }.items():
        run = f"deploying/clinc150/{way}"
        rates = [r.number(run, "short_a_second"), r.number(run, "long_a_second")]
        times = [
            r.number(run, "one_text_ms", ".1f"),
            r.number(run, "start_seconds", ".1f"),
        ]
        yield [name, r.percent(run), *rates, *times, r.number(run, "peak_mb")]


def cascade(r):
    yield ["Data", "Times as fast", "Same answer", "Change in accuracy"]
    for data in "clinc150", "banking77", ED:
        fast, full = f"deploying/{data}/cascade", f"deploying/{data}/int8"
        yield [
            NAMES[data],
            r.ratio((fast, "short_a_second"), (full, "short_a_second")),
            r.percent(fast, "agreement"),
            r.difference(fast, full, "accuracy"),
        ]


def epoch(r):
    yield ["Encoder", "Texts", "Precision", "hypclf", "`Trainer`", "Times as fast"]
    for run in sorted(name for name in r.runs if name.startswith("speed/")):
        _, encoder, texts, n_rows, precision = run.split("/")
        row = [encoder, f"{int(n_rows):,} {texts}", precision]
        for job in "hypclf", "trainer":
            memory = r.number(run, f"{job}_gb", ".1f")
            row.append(f"{r.number(run, f'{job}_seconds')} s, {memory} GB")
        yield [*row, r.ratio((run, "trainer_seconds"), (run, "hypclf_seconds"))]


def time_to_accuracy(r):
    yield ["Accuracy, and time", NAMES["banking77"], NAMES["naics"]]
    for way, name in {
        "trainer": "`Trainer`, tuned",
        "defaults": "hypclf",
        "frozen": "Frozen, with kept rows",
    }.items():
        runs = (f"time_to_accuracy/{data}/{way}" for data in ("banking77", "naics"))
        cells = (f"{r.percent(run)} in {r.number(run, 'seconds')} s" for run in runs)
        yield [name, *cells]


def scaling(r):
    yield ["Job", "Processor seconds", "Peak GB"]
    for job, what in {
        "names": "Fit 100,000 names in a tree",
        "tags": "The same, as tags",
        "predict_tags": "Tag 2,000 texts with that model",
        "add_class": "Add one class to 5,000 names",
        "fit": "Fit 20,000 rows of 10,000 classes",
        "predict": "Predict 200,000 rows with that model",
        "update": "Update it with 100 rows",
        "million": "Fit and keep a million rows of 150 classes",
        "update_million": "Update that with 100 rows",
        "unlabelled": "Fit 150 classes with 150,000 unlabelled rows",
    }.items():
        run = f"scaling/{job}"
        yield [what, r.number(run, "seconds", ".1f"), r.number(run, "peak_gb", ".1f")]


def embedder(r):
    yield ["WordNet", "Seconds", "MAP", "Mean rank", "Nickel and Kiela's"]
    for part, what, published in [
        ("mammals", "1,180 mammals in 5 dimensions", "0.927, 1.26"),
        ("nouns", "82,115 nouns in 10", "0.851, 4.02"),
    ]:
        run = f"embedder/{part}"
        scores = [r.number(run, "map", ".3f"), r.number(run, "mean_rank", ".2f")]
        yield [what, r.number(run, "seconds"), *scores, published]


TABLES = {
    table.__name__: table
    for table in (
        headline,
        results,
        base_size,
        codebooks,
        voting,
        structure,
        papers,
        encoders,
        languages,
        spelling,
        kinds_of_label,
        choosing,
        tagging,
        updates,
        selective,
        backoff,
        unknown,
        mislabelled,
        serving,
        cascade,
        epoch,
        time_to_accuracy,
        scaling,
        embedder,
    )
}

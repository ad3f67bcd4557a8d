"""The rolling replay of spamlr, compared with bogofilter, SpamAssassin, SpamProbe and TF-IDF.

    python scripts/benchmark_accuracy.py CORPORA             the replay, and ten of each class
    python scripts/benchmark_accuracy.py CORPORA --families  the replay without each token family

CORPORA is a directory with the unpacked corpora of corpus/MANIFEST.md. A baseline that is not
installed is skipped, and --alone skips them all.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from corpora import HAM_THRESHOLD, MAILBOX_CORPORA, SPAM_THRESHOLD, Benchmark, compute_ranking_error
from joblib import Parallel, delayed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from spamlr.features.families import GROUPS
from spamlr.features.tokenizer import tokenize_views
from spamlr.features.visible_content import extract_visible_content
from spamlr.model.metadata import MIN_LIVE_CLASS_COUNT, Settings
from spamlr.model.token_hashing import pack_tokens
from spamlr.training.cross_validation import Split
from spamlr.training.trainer import DEFAULT_HYPERPARAMETERS

FEW_SHOT_TRIAL_COUNT, FEW_SHOT_CLASS_COUNT, FEW_SHOT_TEST_COUNT = 30, 10, 1000
CORPORA_WITH_HEADERS = "inbox", "spamassassin"
METRIC_NAMES = (
    "(1-ROCA)%",
    "log loss",
    "% of spam caught",
    "% called ham",
    "ham junked",
    "unsure",
    "of",
)


def make_few_shot_splits(corpus):
    """Yield random splits with FEW_SHOT_CLASS_COUNT training messages of each class."""
    rng, indices = np.random.default_rng(0), np.arange(len(corpus.spam))
    for _ in range(FEW_SHOT_TRIAL_COUNT):
        train_indices = [
            rng.choice(indices[class_mask], FEW_SHOT_CLASS_COUNT, replace=False)
            for class_mask in (corpus.spam, ~corpus.spam)
        ]
        train_mask = np.isin(indices, train_indices)
        test_indices = rng.permutation(indices[~train_mask])[:FEW_SHOT_TEST_COUNT]
        yield Split(train_mask, np.isin(indices, test_indices))


# Each predict_with_* function yields, for each split, the test set's scores and verdicts (S, U, H).


def predict_with_spamlr(
    benchmark, corpus, splits, params=DEFAULT_HYPERPARAMETERS, excluded_family=None
):
    packed_messages = excluded_family and [
        pack_tokens(*(tokens | {excluded_family: ()} for tokens in tokenize_views(message)))
        for message in corpus.messages
    ]
    trainer = corpus.make_trainer(benchmark.get_starter(corpus.name), params, packed_messages)
    for split in splits:
        scores = trainer.score_messages(trainer.fit_model(split.train_mask))[split.test_mask]
        yield scores, np.array(list("HUS"))[np.digitize(scores, [HAM_THRESHOLD, SPAM_THRESHOLD])]


def predict_with_tfidf(corpus, splits):
    texts = np.array(
        [f"{m.subject}\n{extract_visible_content(m.texts).text}" for m in corpus.messages], object
    )
    for split in splits:
        vectorizer = TfidfVectorizer(max_features=Settings().vocabulary_limit, sublinear_tf=True)
        model = LogisticRegression(alpha=0.1, max_iter=1000)
        model.fit(vectorizer.fit_transform(texts[split.train_mask]), corpus.spam[split.train_mask])
        scores = model.decision_function(vectorizer.transform(texts[split.test_mask]))
        yield scores, np.where(scores > 0, "S", "H")


def predict_with_bogofilter(corpus, splits):
    def run_bogofilter(directory, flag, paths):
        return read_output(["bogofilter", "-C", "-d", directory, "-b", flag], "\n".join(paths))

    for directory, spam_paths, ham_paths, test_paths in iter_incremental_splits(corpus, splits):
        run_bogofilter(directory, "-s", spam_paths)
        run_bogofilter(directory, "-n", ham_paths)
        scores = [float(score) for *_, score in run_bogofilter(directory, "-TT", test_paths)]
        yield scores, [verdict for *_, verdict, _ in run_bogofilter(directory, "-T", test_paths)]


def predict_with_spamprobe(corpus, splits):
    def run_spamprobe(directory, command, paths):
        return read_output(["spamprobe", "-d", directory, "-8", "-M", command, *paths])

    for directory, spam_paths, ham_paths, test_paths in iter_incremental_splits(corpus, splits):
        run_spamprobe(directory, "spam", spam_paths)
        run_spamprobe(directory, "good", ham_paths)
        rows = run_spamprobe(directory, "score", test_paths)
        scores = [float(score) for _, score, *_ in rows]
        yield scores, ["S" if verdict == "SPAM" else "H" for verdict, *_ in rows]


def predict_with_spamassassin(corpus, splits):
    """Use its local rules and its Bayes classifier, which starts as early as spamlr's live mode."""

    if corpus.name not in CORPORA_WITH_HEADERS:  # its rules count the missing headers as spam
        return

    def run_program(program, directory, *arguments):
        settings = [
            f"bayes_path {directory}/bayes",
            *(f"bayes_min_{label}_num {MIN_LIVE_CLASS_COUNT}" for label in ("spam", "ham")),
            "bayes_auto_learn 0",
            "report_safe 0",
            "add_header all Replay _YESNO_ _SCORE_",
        ]
        Path(directory, "prefs").touch()
        options = ["--local", f"--prefspath={directory}/prefs", *(f"--cf={s}" for s in settings)]
        return read_output(["env", f"HOME={directory}", program, *options, *arguments])

    for directory, spam_paths, ham_paths, test_paths in iter_incremental_splits(corpus, splits):
        for flag, paths in ("--spam", spam_paths), ("--ham", ham_paths):
            if len(paths):  # without paths it reads stdin
                run_program("sa-learn", directory, "--max-size=0", flag, *paths)
        output = run_program("spamassassin", directory, *test_paths)
        rows = [row for row in output if row[:1] == ["X-Spam-Replay:"]]
        assert len(rows) == len(test_paths)
        yield [float(score) for *_, score in rows], ["HS"[flag == "Yes"] for _, flag, _ in rows]


def iter_incremental_splits(corpus, splits):
    """Yield an incremental filter's database directory, and the spam, ham and test paths."""
    with tempfile.TemporaryDirectory() as directory:
        is_trained = np.zeros(len(corpus.spam), bool)
        for split in splits:
            if (is_trained & ~split.train_mask).any():
                for path in Path(directory).iterdir():
                    path.unlink()
                is_trained[:] = False
            is_new, is_trained = split.train_mask & ~is_trained, split.train_mask.copy()
            masks = is_new & corpus.spam, is_new & ~corpus.spam, split.test_mask
            yield directory, *(corpus.paths[mask] for mask in masks)


def read_output(command, stdin=""):
    """Run `command`, and return the whitespace-separated fields of each output line."""
    process = subprocess.run(command, input=stdin, errors="replace", stdout=subprocess.PIPE)
    return [line.split() for line in process.stdout.splitlines()]


def compute_metrics(corpus, splits, predictions):
    """Return the values of METRIC_NAMES, pooled over the test sets of `splits`."""
    spam = np.concatenate([corpus.spam[split.test_mask] for split in splits])
    if not (predictions := list(predictions)):
        return [np.nan] * len(METRIC_NAMES)
    scores, verdicts = map(np.concatenate, zip(*predictions, strict=True))
    log_loss = (np.logaddexp(0, -scores[spam]).mean() + np.logaddexp(0, scores[~spam]).mean()) / 2
    spam_percentages = [100 * np.mean(verdicts[spam] == verdict) for verdict in "SH"]
    ham_counts = [*(np.sum(verdicts[~spam] == verdict) for verdict in "SU"), np.sum(~spam)]
    return [compute_ranking_error(spam, scores), log_loss, *spam_percentages, *ham_counts]


def evaluate_replay(predict, corpus):
    splits = corpus.make_replay_splits()
    return compute_metrics(corpus, splits, predict(corpus, splits))


def evaluate_few_shot(predict, corpus):
    splits = list(make_few_shot_splits(corpus))
    trials = zip(splits, predict(corpus, splits), strict=True)
    return np.mean([compute_metrics(corpus, [split], [result]) for split, result in trials], axis=0)


def main():
    benchmark = Benchmark(__doc__, "--families", "--alone")
    options = benchmark.options
    corpora = [benchmark.get_corpus(name) for name in options.only or MAILBOX_CORPORA]
    for corpus in corpora:  # fill the cache before the threads share it
        benchmark.get_starter(corpus.name)
    hyperparameter_sets = benchmark.get_hyperparameter_sets()
    predictors = {
        name: partial(predict_with_spamlr, benchmark, params=params)
        for name, params in hyperparameter_sets.items()
    }
    if options.families:
        predictors |= {
            f"without {family}": partial(predict_with_spamlr, benchmark, excluded_family=family)
            for group in GROUPS
            for family in group.families
        }
    elif not (options.sweep or options.alone):
        programs = {
            "bogofilter": predict_with_bogofilter,
            "spamprobe": predict_with_spamprobe,
            "spamassassin": predict_with_spamassassin,
        }
        predictors["tfidf"] = predict_with_tfidf
        predictors |= {name: predict for name, predict in programs.items() if shutil.which(name)}

    protocols = {"In replay": evaluate_replay}
    if not (options.families or options.sweep):
        protocols[f"After {FEW_SHOT_CLASS_COUNT} of each"] = evaluate_few_shot
    width = max(22, *(len(name) + 1 for name in predictors))
    for title, evaluate in protocols.items():
        print(f"\n{title:{width + 18}}" + "".join(f"{corpus.name:>13}" for corpus in corpora))
        for name, predict in predictors.items():
            if name == "spamassassin" and evaluate is evaluate_few_shot:
                continue  # its Bayes classifier has not started
            tasks = (delayed(evaluate)(predict, corpus) for corpus in corpora)
            results = Parallel(-1, prefer="threads")(tasks)
            for metric, values in zip(METRIC_NAMES, np.transpose(results), strict=True):
                # The baselines' scores are not log-odds.
                if metric != "log loss" or name in hyperparameter_sets:
                    cells = "".join(f"{value:13.4g}" for value in values)
                    print(f"{name:{width}}{metric:18}{cells}", flush=True)


if __name__ == "__main__":
    main()

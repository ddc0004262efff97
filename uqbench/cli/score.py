"""`uqbench score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from uqbench.cli.options import Overwrite, names
from uqbench.errors import InputError


def score(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...", help="One file of predictions for each model: a table, .npz or .npy."
        ),
    ],
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="A file of labels, if the prediction files have none."),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column that holds the labels. [default: label, y...]"),
    ] = None,
    columns: Annotated[
        str | None,
        Option(metavar="A,B", help="The columns that hold the predictions; * matches any text."),
    ] = None,
    values: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help=(
                "The kind of the predicted values: probabilities, logits, mean-std, "
                "mean-variance, draws or interval. Give one kind for all files, or one for each "
                "file."
            ),
        ),
    ] = None,
    level: Annotated[
        float | None,
        Option(metavar="SHARE", help="Score prediction intervals that have this nominal coverage."),
    ] = None,
    classes: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="The class names, in the order of the columns or of the integer labels.",
        ),
    ] = None,
    positive: Annotated[
        str | None,
        Option(metavar="CLASS", help="The positive class, if each row has only one probability."),
    ] = None,
    ood: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Predictions for out-of-distribution inputs. Give it once for each FILE.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write a leaderboard, a figure and a report to this folder."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score and compare predictions from any framework."""
    from uqbench.data.predictions.records import ScoreOptions
    from uqbench.scoring.command import Scoring

    if out and ood:
        raise InputError("the scores of --ood are only printed; leave out --out to see them")
    options = ScoreOptions(labels, target, names(columns), None, names(classes), positive, level)
    scoring = Scoring(files, options, names(values) or [])
    if out is None:
        print(scoring.printed(ood or []), end="")
        return

    from uqbench.cli import summary

    written = scoring.write(out.expanduser(), overwrite)
    print(summary.of_folder(written))
    if written.failures:
        raise Exit(1)

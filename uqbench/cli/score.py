"""`uqbench score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from uqbench.cli.options import Overwrite, names
from uqbench.errors import InputError


def score(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="One model's predictions each: a table, .npz or .npy."),
    ],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The labels, if the files have none.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="Where the labels are. [default: label, y...]")
    ] = None,
    columns: Annotated[
        str | None, Option(metavar="A,B", help="Where the predictions are; * stands for any text.")
    ] = None,
    values: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="probabilities, logits, mean-std, mean-variance, draws or interval; or one for "
            "each file.",
        ),
    ] = None,
    level: Annotated[
        float | None,
        Option(metavar="SHARE", help="Score intervals that are meant to cover this share."),
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="A,B", help="The classes, in the order in which they count.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that a single probability is of.")
    ] = None,
    ood: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Predictions for OOD inputs. Once for each file."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write a leaderboard, a figure and a report.")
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

"""The command line. Commands import what they need when they run, so `--help` is quick."""

import atexit
import errno
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, NoReturn

import typer

from uqbench import __version__
from uqbench.cli import folders, gate, inspect, models, plugins, run, score, tune
from uqbench.errors import ON_COMMAND_LINE, ClusterError, InputError, StorageError
from uqbench.memory import YOUNG_OBJECTS

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command("run")(run.run)
app.command("tune")(tune.tune)
app.command("merge")(folders.merge)
app.command("plot")(folders.plot)
app.command("table")(folders.table)
app.command("export")(models.export)
app.command("predict")(models.predict)
app.command("score")(score.score)
app.command("list")(inspect.list_plugins)
app.command("data")(inspect.data)
app.command("cache")(inspect.cache)
app.command("new-method")(plugins.new_method)
app.command("verify-method")(plugins.verify_method)
app.command("gate")(gate.gate)
app.command("baseline")(gate.baseline)
app.command("check")(gate.check)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Benchmark neural-network uncertainty methods. Start with `uqbench run`."""
    if version or context.invoked_subcommand is None:
        print(f"uqbench {__version__}" if version else context.get_help())
        raise typer.Exit


class _Console(logging.Handler):
    """Logs to standard error without breaking the progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        tqdm.write(level + record.getMessage(), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0 on success, 1 on a failure, 2 on bad input and 130 if interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected output is UTF-8, like our other files
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    if arguments is None:  # uqbench is the main program
        atexit.register(gc.freeze)  # otherwise the final collection visits all of torch's objects
        gc.set_threshold(YOUNG_OBJECTS)
    logger, console = logging.getLogger("uqbench"), _Console()
    logger.addHandler(console)
    logger.setLevel(logging.INFO)
    spelling = ON_COMMAND_LINE.set(True)
    try:
        with _no_false_success():
            status = app(arguments, prog_name="uqbench", standalone_mode=False) or 0
        sys.stdout.flush()
    except InputError as error:
        status = _complain(str(error), 2)
    except StorageError as error:
        status = _complain(f"{error}; free some disk space and run the same command to continue", 1)
    except ClusterError as error:
        status = _complain(str(error), 1)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        status = _complain(f"cannot write the output: {error.strerror}", 1)
        with suppress(OSError):  # otherwise Python retries at exit, and prints a traceback
            sys.stdout.close()
    except Exception as error:
        if not hasattr(error, "format_message"):  # how typer's usage errors are told apart
            raise
        status, words = _complain(error.format_message(), 2), arguments or sys.argv[1:]
        if words[0] in ("gate", "check"):
            gate.report_usage_error(words, error.format_message())
    finally:
        logger.removeHandler(console)
        ON_COMMAND_LINE.reset(spelling)
    if status == 130:
        print("interrupted; the same command continues from here", file=sys.stderr)
    sys.exit(status)


@contextmanager
def _no_false_success() -> Iterator[None]:
    """Report failure if a plug-in ends this process with `os._exit(0)` in mid-command."""
    end, ours = os._exit, os.getpid()

    def failing(status: int) -> NoReturn:
        if os.getpid() == ours:  # forked children may legitimately exit this way
            status = _complain(f"a plug-in called os._exit({status})", status or 1)
        end(status)

    os._exit = failing
    try:
        yield
    finally:
        os._exit = end


def _complain(message: str, status: int) -> int:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    return status

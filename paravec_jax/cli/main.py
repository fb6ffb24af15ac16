"""Parses the command line, runs a command, and turns errors into messages."""

import contextlib
import importlib
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple, TextIO, cast

from absl import flags

from paravec_jax.cli.output_guard import CommandFlags
from paravec_jax.cli.streams import MessageStream, discard_output
from paravec_jax.errors import ParavecError, UnknownTextWarning, format_suggestion
from paravec_jax.runtime.startup import declare_standalone


class Command(NamedTuple):
    """The module of the same name has `define(flags)` and `run(flags, *arguments)`."""

    arguments: tuple[str, ...]
    summary: str
    prints_result: bool = False  # otherwise its result is a file, and it prints only messages


COMMANDS = {
    "demo": Command((), "Train on the docstrings of installed libraries, and search them."),
    "train": Command((), "Train a model on --data, and save it in the directory --out."),
    "embed": Command(("MODEL",), "Write a vector for each text of --data to --out."),
    "search": Command(("MODEL", "[TEXT]"), "List the best matching documents or words.", True),
    "add": Command(("MODEL",), "Add the documents of --data to those that a model searches."),
    "remove": Command(("MODEL", "[ID...]"), "Remove documents, by id or those of --data."),
    "duplicates": Command(("MODEL",), "List the pairs of nearly equal documents.", True),
    "predict": Command(
        ("MODEL", "[TEXT]"), "Classify TEXT, --data, or lines as they arrive.", True
    ),
    "evaluate": Command(("MODEL",), "Score a model on --data.", True),
    "export": Command(("MODEL",), "Write the stored documents' or words' vectors to --out."),
    "info": Command(("MODEL",), "Check a saved model, and describe it.", True),
    "convert": Command(("FILE",), "Convert a saved gensim Doc2Vec to a model in --out."),
}
_HELP_ARGUMENTS = {"-h", "--help", "help"}


def _format_usage(name: str) -> str:
    return " ".join(["paravec", name, *COMMANDS[name].arguments])


def run(argv: Sequence[str]) -> None:
    """Runs `paravec ARGV...`."""
    if not argv or argv[0] in _HELP_ARGUMENTS:
        for name, command in COMMANDS.items():
            print(f"{_format_usage(name):32}{command.summary}")
        print("\nparavec COMMAND --help lists a command's flags.")
        return
    name, *rest = argv
    if name not in COMMANDS:
        raise ParavecError(f"There is no command {name!r}. {format_suggestion(name, COMMANDS)}")
    module, values = importlib.import_module(f"paravec_jax.cli.{name}"), CommandFlags()
    module.define(values)
    if {"-h", "--help"} & set(rest):
        print(_format_usage(name), COMMANDS[name].summary, sep="\n")
        print(*(f"\n  --{flag}\n      {values[flag].help}" for flag in values), sep="")
        return
    try:
        _, *arguments = values(["paravec", *rest])
    except flags.Error as error:
        raise ParavecError(f"{error} See paravec {name} --help.") from error
    expected = COMMANDS[name].arguments
    max_count = len(arguments) if "[ID...]" in expected else len(expected)
    if not sum(word[0] != "[" for word in expected) <= len(arguments) <= max_count:
        raise ParavecError(f"Usage: {_format_usage(name)} [flags]; got the arguments {arguments}.")
    output = sys.stdout if COMMANDS[name].prints_result else MessageStream(sys.stdout)
    with contextlib.redirect_stdout(cast(TextIO, output)):
        module.run(values, *arguments)


def main() -> None:
    """The entry point."""
    declare_standalone()
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    sys.stderr = cast(TextIO, MessageStream(sys.stderr))
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # orbax logs errors that it also raises
    warnings.simplefilter("always", UnknownTextWarning)
    warnings.formatwarning = lambda message, *_, **__: f"paravec: warning: {message}\n"
    try:
        run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader of a printed result, such as head, has exited
        discard_output(sys.stdout)
    except (ParavecError, OSError) as error:
        sys.exit(f"paravec: {error}")
    except MemoryError:
        sys.exit("paravec: Out of memory. Lower --dim or --max_vocabulary, or raise --min_count.")
    except KeyboardInterrupt:
        print("paravec: Interrupted.", file=sys.stderr)
        sys.exit(130)

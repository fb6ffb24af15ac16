"""The flags and error handling that `run` and `sweep` share."""

import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from absl import app, flags, logging
from ml_collections import ConfigDict, config_flags

from experiments.machine import SOURCE_ROOT
from paravec_jax.errors import ParavecError, format_suggestion


class _ConfigFileParser(flags.ArgumentParser[ConfigDict]):
    """Parses `FILE` or `FILE:ARGUMENT` to the result of the file's `get_config`.

    A FILE under configs/ that the working directory lacks is taken from the installed package.
    The parser of ml_collections 1.1 calls `load_module`, which Python 3.15 does not have.
    """

    def parse(self, argument: str) -> ConfigDict:
        path, *config_arguments = argument.split(":", 1)
        shipped_path = SOURCE_ROOT / path
        if not Path(path).exists() and Path(path).parts[:1] == ("configs",):
            path = str(shipped_path) if shipped_path.is_file() else path
        if not Path(path).is_file():
            configs = (SOURCE_ROOT / "configs").rglob("[a-z]*.py")
            names = sorted(str(config.relative_to(SOURCE_ROOT)) for config in configs)
            raise ParavecError(
                f"The config file {path} does not exist. {format_suggestion(path, names)}"
            )
        loader = importlib.machinery.SourceFileLoader("experiment_config", path)
        module = importlib.util.module_from_spec(
            importlib.machinery.ModuleSpec(loader.name, loader)
        )
        module.__file__, sys.modules[loader.name] = path, module
        try:
            loader.exec_module(module)
            config = module.get_config(*config_arguments)
        except ParavecError:
            raise
        except Exception as error:
            raise ParavecError(f"The config file failed:\n{traceback.format_exc()}") from error
        if not isinstance(config, ConfigDict):
            raise ParavecError(f"get_config must return a ConfigDict; got {type(config).__name__}.")
        return config.lock()


def _parse_flags(argv: list[str]) -> list[str]:
    try:
        return app.parse_flags_with_usage(argv)
    except (KeyError, AttributeError) as error:  # from the lookup of an overridden field
        cause: object = error
        while isinstance(cause, Exception):  # the error may wrap another
            cause = cause.args[0]
        raise ParavecError(f"A --config flag names an unknown field: {cause}") from error


def launch_command(main: Callable[[ConfigDict, Path, str | None], None]) -> None:
    """Parses the flags, and calls `main(config, workdir, data_dir)`."""
    config = config_flags.DEFINE_config_file("config", None, "A file in configs/.")
    flags.FLAGS["config"].parser = _ConfigFileParser()
    workdir = flags.DEFINE_string("workdir", None, "The directory for the results.", required=True)
    data_dir = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
    flags.mark_flag_as_required("config")
    flags.FLAGS.set_default("logger_levels", "jax:WARNING")

    def call_main(argv: list[str]) -> None:
        if argv[1:]:
            raise app.UsageError(f"Unexpected arguments: {argv[1:]}. Write --name=value.")
        if not flags.FLAGS["verbosity"].present:
            logging.set_verbosity(logging.ERROR)  # orbax logs every step of a save
        main(config.value, Path(workdir.value), data_dir.value)

    try:
        app.run(call_main, flags_parser=_parse_flags)
    except (ParavecError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command resumes the run.")

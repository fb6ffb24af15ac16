"""Data files and configs that the tests of `experiments` share."""

import csv
import os
import sys
from pathlib import Path

from conftest import make_topics

from experiments.config import base_config

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}


def write_rows(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return str(path)


def write_topics(path, seed=0):
    return write_rows(path, [("text", "label"), *zip(*make_topics(150, seed), strict=True)])


def make_dan_config(data_name, **model):
    return base_config("dan", data_name, **{"dim": 16, "hidden": (), "epochs": 6} | model)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def make_command(module, *flags):
    return [sys.executable, "-m", f"experiments.{module}", *map(str, flags)]

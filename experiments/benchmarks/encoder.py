"""`DANEncoder` beside its teacher, and beside model2vec's distillation of that teacher.

    python -m experiments.benchmarks.encoder --parts=quality,few_shot,teachers,prompts
    python -m experiments.benchmarks.encoder --parts=texts,scale

The first four parts keep the teachers' vectors in --cache_dir. The others time a fit, and
`speed` times `transform`. It needs the extras `teacher` and `peers`.
"""

import warnings
from pathlib import Path

from absl import app, flags

from experiments.benchmarks import encoder_quality, encoder_speed
from experiments.benchmarks.encoder_quality import Settings
from experiments.benchmarks.harness import print_tables
from experiments.machine import describe_hardware
from paravec_jax.errors import UnknownTextWarning

_TABLES = {
    "quality": encoder_quality.benchmark_quality,
    "few_shot": encoder_quality.benchmark_few_shot,
    "teachers": encoder_quality.benchmark_other_teachers,
    "prompts": encoder_quality.benchmark_prompts,
    "texts": encoder_speed.benchmark_teacher_texts,
    "scale": encoder_speed.benchmark_corpus_size,
}
_PARTS = flags.DEFINE_list("parts", list(_TABLES), "The tables to print.")
_TEACHER = flags.DEFINE_string("teacher", Settings().teacher, "The teacher.")
_CACHE_DIR = flags.DEFINE_string(
    "cache_dir", str(Settings().cache_directory), "For the teachers' vectors."
)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "Runs to average.")
flags.register_validator(_PARTS, lambda parts: {*parts} <= {*_TABLES}, f"Choose from {[*_TABLES]}.")


def main(_: list[str]) -> None:
    warnings.simplefilter("ignore", UnknownTextWarning)
    settings = Settings(_TEACHER.value, Path(_CACHE_DIR.value), _DATA_DIR.value, _SEEDS.value)
    print(describe_hardware())
    print_tables((_TABLES[name] for name in _PARTS.value), settings)


if __name__ == "__main__":
    app.run(main)

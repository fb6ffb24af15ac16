"""`paravec train`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

import paravec_jax
from paravec_jax.cli import cluster, shared
from paravec_jax.errors import ParavecError, format_suggestion
from paravec_jax.options.common import CommonOptions
from paravec_jax.options.dan import DANOptions
from paravec_jax.options.encoder import EncoderOptions
from paravec_jax.options.paragraph import ParagraphOptions
from paravec_jax.options.specs import OptionSpec, get_option_specs, validate_options
from paravec_jax.runtime.processes import get_process_group
from paravec_jax.storage.models import check_destination

if TYPE_CHECKING:
    from paravec_jax import DANClassifier, DANEncoder, ParagraphVectors

_PARAGRAPH = get_option_specs(ParagraphOptions)
_OPTIONS_BY_MODEL: dict[object, type[CommonOptions]] = {
    "dan": DANOptions,
    "encoder": EncoderOptions,
}
"""Every other value of --model names a paragraph model."""
_MODELS = (*_PARAGRAPH["model"].choices, *map(str, _OPTIONS_BY_MODEL))
_SPECS = get_option_specs(EncoderOptions) | get_option_specs(DANOptions) | _PARAGRAPH


def _get_flag_spec(name: str) -> OptionSpec:
    spec = _SPECS[name]
    if name == "model":
        return spec._replace(help="What to train: dbow, unless set.", choices=_MODELS)
    if name == "verbose":
        return spec._replace(default=True)
    if name == "workdir":
        help_text = (
            "Where checkpoints, large token files and a teacher's vectors are kept in training. "
            "Default: in --out."
        )
        return spec._replace(help=help_text)
    paragraph = _PARAGRAPH.get(name)
    parts = [paragraph.help] if paragraph else []
    for model, options_type in _OPTIONS_BY_MODEL.items():
        if (own := get_option_specs(options_type).get(name)) and own != paragraph:
            parts.append(f"For {model}: {own.help}")
    return spec._replace(help=" ".join(parts))


def define(values: flags.FlagValues) -> None:
    shared.define_data_flags(values, has_labels=True)
    flags.DEFINE_string("out", None, "The model's directory.", flag_values=values, required=True)
    for name in _SPECS:
        shared.define_option(values, _get_flag_spec(name))
    help_text = "Save the documents' vectors, which search needs. Default: True."
    flags.DEFINE_bool("documents", True, help_text, flag_values=values)
    shared.define_size_flags(values)
    shared.define_tags_flag(values)
    cluster.define_cluster_flags(values)


def _fit_model(
    values: flags.FlagValues, options: dict[str, Any], name: str | None, is_first: bool
) -> "ParagraphVectors | DANClassifier | DANEncoder":
    """`fit` reads the labels and the ids only after the iterator of texts has ended."""
    reader = shared.open_data(values, None, labels=name == "dan" or values.tags)
    model: ParagraphVectors | DANClassifier | DANEncoder
    if name == "dan":
        labels: list[object] = []
        texts = shared.iterate_texts(reader, labels, lambda document: document.label)
        model = paravec_jax.DANClassifier(**options).fit(texts, labels)
    elif is_first:
        texts, ids, tags = shared.split_documents(reader, values.tags)
        estimator = paravec_jax.DANEncoder if name == "encoder" else paravec_jax.ParagraphVectors
        model = estimator(**options).fit(texts, ids=ids, tags=tags)
    else:
        model = paravec_jax.ParagraphVectors(**options).fit(document.text for document in reader)
    model.columns_ = reader.columns
    return model


def run(values: flags.FlagValues) -> None:
    options = shared.get_explicit_flags(values, _SPECS.values())
    options.setdefault("verbose", True)
    name = options.get("model")
    if name not in (None, *_MODELS):
        raise ParavecError(f"--model {name} is unknown. {format_suggestion(name, _MODELS)}")
    options_type = _OPTIONS_BY_MODEL.get(name, ParagraphOptions)
    if name in _OPTIONS_BY_MODEL:
        del options["model"]
    if unused_names := options.keys() - get_option_specs(options_type):
        target = f"--model {name}" if name else "paragraph vectors"
        raise ParavecError(f"--{min(unused_names)} has no effect on {target}. Remove it.")
    workdir_parent = options.pop("workdir", None)
    for flag in ("documents", "tags"):
        if name == "dan" and values[flag].present:
            raise ParavecError(f"--{flag} has no effect on --model dan. Remove it.")
    validate_options(options_type, options | {"workdir": ""})
    size_keywords = shared.get_size_keywords(values, is_classifier=name == "dan")
    check_destination(values.out)
    with cluster.initialize_distributed(values, options.get("distributed", False)) as distributed:
        processes = get_process_group(distributed)
        options |= {
            "distributed": distributed,
            "verbose": options["verbose"] and not processes.index,
        }
        with cluster.acquire_workdir(Path(values.out), workdir_parent, processes) as options[
            "workdir"
        ]:
            model = _fit_model(values, options, name, is_first=not processes.index)
            if not processes.index:
                model.save(values.out, values.documents, **size_keywords)
    if options["verbose"]:
        print(f"Saved in {values.out}", file=sys.stderr)

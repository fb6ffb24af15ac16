"""The attributes of a gensim 4 `Doc2Vec` that conversion needs, from an object or from a file."""

import dataclasses
import importlib
import os
import pickle
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from paravec_jax.conversion.gensim_pickle import (
    OLD_GENSIM_MESSAGE,
    Doc2VecRecord,
    Record,
    restore_array,
    unpickle_records,
)
from paravec_jax.errors import ParavecError
from paravec_jax.storage.manifest import JsonObject

Matrix = NDArray[np.float32]

_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
_TAG_SEED_OFFSET = 7919  # gensim initializes `dv.vectors` from `seed + 7919`
_BLOCK_ROW_COUNT = 2**14
_MALFORMED_FILE_ERRORS = (
    pickle.UnpicklingError,
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
)


@dataclasses.dataclass(frozen=True)
class Doc2VecSettings:
    """The scalar attributes, under gensim's names."""

    vector_size: int
    window: int
    epochs: int
    min_count: int
    negative: int
    seed: int
    corpus_count: int
    corpus_total_words: int
    sample: float
    alpha: float
    min_alpha: float
    ns_exponent: float
    sg: bool  # PV-DBOW
    hs: bool
    dbow_words: bool
    dm_concat: bool
    cbow_mean: bool
    shrink_windows: bool


@dataclasses.dataclass(frozen=True)
class Doc2Vec(Doc2VecSettings):
    """A trained model. The arrays from `word_vectors` to `codes` have a row for each word."""

    words: list[str]
    word_vectors: Matrix
    counts: NDArray[np.int64]
    keep_probabilities: Matrix
    syn1neg: Matrix  # empty without negative sampling
    points: Sequence[NDArray[np.uint32]]  # Huffman nodes; empty without `hs`, as are the next two
    codes: Sequence[NDArray[np.uint8]]
    syn1: Matrix
    tags: list[str | int]
    tag_vectors: Matrix


def _find_untrained_rows(vectors: Matrix, row_count: int, seed: int) -> NDArray[np.bool_]:
    """Which of the first `row_count` rows still equal gensim's seeded initialization."""
    rng, is_untrained = np.random.default_rng(seed), np.zeros(len(vectors), bool)
    for start in range(0, row_count, _BLOCK_ROW_COUNT):
        block = vectors[start : min(start + _BLOCK_ROW_COUNT, row_count)]
        initial = (rng.random(block.shape, np.float32) * 2 - 1) / block.shape[1]
        is_untrained[start : start + len(block)] = (block == initial).all(axis=1)
    return is_untrained


def _select_tags(dv: JsonObject, settings: Doc2VecSettings) -> tuple[list[str | int], Matrix]:
    """gensim allocates a row for every integer up to the largest tag, whether it is used or not."""
    tags, vectors = dv["index_to_key"], dv["vectors"]
    integer_count = len(tags) - len(dv["key_to_index"])
    is_untrained = _find_untrained_rows(vectors, integer_count, settings.seed + _TAG_SEED_OFFSET)
    if integer_count == len(tags) == settings.corpus_count:
        # The tags are row numbers, and a document with no known word keeps its row.
        return list(tags), np.where(is_untrained[:, None], np.float32(0), vectors)
    rows = np.flatnonzero(~is_untrained)
    return [tags[row] for row in rows], np.array(vectors[rows], np.float32)


def _validate_model(model: JsonObject, wv: JsonObject, dv: JsonObject) -> None:
    if not model["train_count"] or not dv["index_to_key"]:
        raise ParavecError("it has not been trained. Fit a ParagraphVectors instead.")
    if not all(isinstance(word, str) for word in wv["index_to_key"]):
        raise ParavecError("some of its words are not strings. Only text can be converted.")
    if not model["sg"] and model["dm_concat"] and model["dm_tag_count"] != 1:
        raise ParavecError(
            f"with dm_concat and dm_tag_count={model['dm_tag_count']}, no single vector can be "
            "inferred for a text, by gensim or by paravec. Keep its dv.vectors, or retrain."
        )


def _get_matrix(attributes: JsonObject, name: str, row_count: int, width: int) -> Matrix:
    matrix = np.asarray(attributes[name])
    if matrix.shape != (row_count, width):
        raise ParavecError(
            f"{name} must have the shape {(row_count, width)}; got {matrix.shape}. Check that "
            "the model and its .npy or .npz files come from the same save."
        )
    return matrix.astype(np.float32, copy=False)


def _build_doc2vec(model: JsonObject, wv: JsonObject, dv: JsonObject) -> Doc2Vec:
    _validate_model(model, wv, dv)
    model = {"shrink_windows": True} | model  # gensim 4.0 has no such attribute
    fields = dataclasses.fields(Doc2VecSettings)
    settings = Doc2VecSettings(**{f.name: f.type(model[f.name]) for f in fields})  # type: ignore[operator]
    word_count, dim, width = len(wv["index_to_key"]), settings.vector_size, model["layer1_size"]
    dv = dv | {"vectors": _get_matrix(dv, "vectors", len(dv["index_to_key"]), dim)}
    tags, tag_vectors = _select_tags(dv, settings)
    expandos, empty = wv["expandos"], np.empty((0, width), np.float32)
    return Doc2Vec(
        **vars(settings),
        words=wv["index_to_key"],
        word_vectors=_get_matrix(wv, "vectors", word_count, dim),
        counts=expandos["count"].astype(np.int64),
        keep_probabilities=(expandos["sample_int"] / 2**32).astype(np.float32),
        syn1neg=_get_matrix(model, "syn1neg", word_count, width) if settings.negative else empty,
        points=expandos["point"] if settings.hs else [],
        codes=expandos["code"] if settings.hs else [],
        syn1=_get_matrix(model, "syn1", word_count, width) if settings.hs else empty,
        tags=tags,
        tag_vectors=tag_vectors,
    )


def _read_attributes(record: Record, prefix: str, is_zipped: bool) -> JsonObject:
    """The attributes of `record`, with the arrays that gensim stored in `prefix.NAME.npy`."""
    if not isinstance(record.state, Mapping):
        raise pickle.UnpicklingError("an object has no attributes")
    attributes: JsonObject = {name: restore_array(value) for name, value in record.state.items()}
    for name in {"vectors", "syn1", "syn1neg"} & set(attributes.get("__numpys", ())):
        path = Path(f"{prefix}.{name}.{'npz' if is_zipped else 'npy'}")
        if not path.is_file():
            raise ParavecError(f"its array file {path} is missing. Copy it beside the model.")
        if is_zipped:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                attributes[name] = archive["val"]
        else:
            attributes[name] = np.lib.format.open_memmap(path, "r")
    return attributes


def _read_file(path: Path) -> Doc2Vec:
    module = importlib.import_module(_COMPRESSION_MODULES.get(path.suffix.lower(), "io"))
    with module.open(path, "rb") as file:
        record = unpickle_records(file)
    if not isinstance(record, Doc2VecRecord):
        raise ParavecError("it is not a Doc2Vec. Give the file that Doc2Vec.save wrote.")
    is_zipped = path.suffix in (".gz", ".bz2")
    model = _read_attributes(record, str(path), is_zipped)
    if "dv" not in model:
        raise ParavecError(OLD_GENSIM_MESSAGE)
    if model.get("hashfxn") not in (Record, None):
        raise ParavecError("it has a custom hashfxn. Set model.hashfxn = hash, and save it again.")
    wv, dv = (_read_attributes(model[name], f"{path}.{name}", is_zipped) for name in ("wv", "dv"))
    wv["expandos"] = {name: restore_array(value) for name, value in wv["expandos"].items()}
    return _build_doc2vec(model, wv, dv)


def read_doc2vec(source: object) -> Doc2Vec:
    """Reads a loaded `Doc2Vec`, or the path that one was saved to. gensim is not imported."""
    is_path = isinstance(source, str | os.PathLike)
    name = source if is_path else f"this {type(source).__name__}"
    try:
        if isinstance(source, str | os.PathLike):
            return _read_file(Path(source))
        model = getattr(source, "__dict__", {})
        if not model.keys() >= {"dv", "wv", "dbow_words"}:
            raise ParavecError("it is not a Doc2Vec of gensim 4. Pass one, or its saved file.")
        return _build_doc2vec(model, vars(model["wv"]), vars(model["dv"]))
    except ParavecError as error:
        raise ParavecError(f"Cannot convert {name}: {error}") from None
    except _MALFORMED_FILE_ERRORS as error:
        raise ParavecError(
            f"Cannot read {name} as a complete Doc2Vec of gensim 4 ({type(error).__name__}: "
            f"{error!s:.200}). Give the file that Doc2Vec.save wrote."
        ) from error

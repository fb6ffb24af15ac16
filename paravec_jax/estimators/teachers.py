"""The model that a `DANEncoder` imitates: a function, or one of sentence-transformers."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from tqdm.auto import tqdm

from paravec_jax.errors import ParavecError
from paravec_jax.options.encoder import EncoderOptions
from paravec_jax.search.cosine import Vectors
from paravec_jax.storage.teacher_cache import iterate_cached_vectors, write_cached_vectors
from paravec_jax.text.spans import hash_text

if TYPE_CHECKING:
    import tokenizers
    from sentence_transformers import SentenceTransformer

_CHUNK_TEXT_COUNT, _CHUNK_CHARACTERS = 1024, 50_000  # in one call, and in one file of the cache
_CACHE_TOLERANCE = 0.01  # relative; half precision and padding change a vector by less


@dataclasses.dataclass(frozen=True, eq=False)
class Teacher:
    """`encode(texts, prompt, is_query)` gives a row for each text."""

    encode: Callable[[list[str], str, bool], object]
    document_prompt: str
    query_prompt: str
    tokenizer: "tokenizers.Tokenizer | None" = None  # without padding or truncation
    max_tokens: int | None = None

    def list_words(self) -> list[str]:
        """The tokenizer's tokens that are whole words, by id."""
        if not (tokenizer := self.tokenizer):
            return []
        ids = sorted(tokenizer.get_vocab().values())
        pairs = zip(ids, map(str.strip, tokenizer.decode_batch([[i] for i in ids])), strict=True)
        word_by_id = {i: word for i, word in pairs if word.isalnum()}
        spaced = [f" {word}" for word in word_by_id.values()]
        encodings = tokenizer.encode_batch(spaced, add_special_tokens=False)
        return [w for (i, w), e in zip(word_by_id.items(), encodings, strict=True) if e.ids == [i]]

    def truncate(self, texts: Sequence[str]) -> list[str]:
        """The part of each text that the teacher reads, after the document prompt."""
        texts = [text.encode(errors="replace").decode() for text in texts]  # lone surrogates
        if not (self.tokenizer and self.max_tokens):
            return texts
        limit = max(1, self.max_tokens - len(self.tokenizer.encode(self.document_prompt)))
        return [
            text[: encoding.offsets[limit - 1][1]] if len(encoding) > limit else text
            for chunk in itertools.batched(texts, _CHUNK_TEXT_COUNT)
            for text, encoding in zip(
                chunk, self.tokenizer.encode_batch(chunk, add_special_tokens=False), strict=True
            )
        ]


def _load_sentence_transformer(name: str) -> "SentenceTransformer":
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ParavecError(
            f"teacher_model={name!r} needs sentence-transformers ({error}). Install it with "
            "pip install 'paravec_jax[teacher]', or pass a function."
        ) from error
    try:
        return SentenceTransformer(name, trust_remote_code=False)
    except Exception as error:
        raise ParavecError(
            f"Could not load teacher_model={name!r}: {error!s:.300}\nPass the name of a model on "
            "the Hugging Face hub, with a network connection, or its directory. A model that needs "
            "its repository's own code must be loaded by you, and passed as an object."
        ) from error


def _wrap_sentence_transformer(model: "SentenceTransformer") -> Teacher:
    import tokenizers

    def get_prompt(*names: str) -> str:
        return next(filter(None, map(model.prompts.get, (*names, model.default_prompt_name))), "")

    def encode(texts: list[str], prompt: str, is_query: bool) -> object:
        method = model.encode_query if is_query else model.encode_document
        return method(texts, prompt=prompt, batch_size=64, show_progress_bar=False)

    teacher = Teacher(encode, get_prompt("document", "passage", "corpus"), get_prompt("query"))
    own_tokenizer = getattr(model, "tokenizer", None)
    own_tokenizer = getattr(own_tokenizer, "backend_tokenizer", own_tokenizer)
    if not isinstance(own_tokenizer, tokenizers.Tokenizer):
        return teacher
    tokenizer = tokenizers.Tokenizer.from_str(own_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return dataclasses.replace(teacher, tokenizer=tokenizer, max_tokens=model.max_seq_length)


def load_teacher(options: EncoderOptions) -> Teacher:
    """The teacher that `options` name, with their prompts in place of its own."""
    model = options.teacher_model
    if isinstance(model, str | os.PathLike):
        model = _load_sentence_transformer(os.fspath(model))
    if hasattr(model, "encode_document"):
        teacher = _wrap_sentence_transformer(cast("SentenceTransformer", model))
    else:
        function = cast(Callable[[list[str]], object], model)
        teacher = Teacher(lambda texts, prompt, _: function([prompt + t for t in texts]), "", "")
    prompts = {name: getattr(options, name) for name in ("document_prompt", "query_prompt")}
    return dataclasses.replace(teacher, **{k: v for k, v in prompts.items() if v is not None})


def _split_into_chunks(indices: Sequence[int], texts: Sequence[str]) -> list[list[int]]:
    """Texts of similar length share a chunk, so that the teacher pads little."""
    chunks, size = [list[int]()], 0
    for index in sorted(indices, key=lambda index: len(texts[index])):
        if size >= _CHUNK_CHARACTERS or len(chunks[-1]) == _CHUNK_TEXT_COUNT:
            chunks.append([])
            size = 0
        chunks[-1].append(index)
        size += len(texts[index])
    return list(filter(None, chunks))


@dataclasses.dataclass(eq=False)
class TeacherRunner:
    """Calls a teacher in chunks, validates its output, and caches that in `directory`."""

    teacher: Teacher
    directory: Path | None = None
    verbose: bool = False
    width: int | None = None  # known after the first call

    def _call_teacher(self, texts: list[str], prompt: str, is_query: bool) -> Vectors:
        try:
            with np.errstate(over="ignore"):
                vectors = np.array(self.teacher.encode(texts, prompt, is_query), np.float32)
        except Exception as error:
            raise ParavecError(
                f"teacher_model failed on the list that starts with {texts[0]!r:.60}: "
                f"{type(error).__name__}: {error!s:.300}. It must return an array of numbers for "
                "any list of strings, single words included."
            ) from error
        width = self.width or (vectors.shape[-1] if vectors.ndim == 2 else None)
        if not width or vectors.shape != (len(texts), width):
            raise ParavecError(
                f"teacher_model must return an array of shape ({len(texts)}, {width or 'd'}); "
                f"got shape {vectors.shape}. Return a row of the same width for each text."
            )
        for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1)):
            raise ParavecError(
                f"teacher_model returned NaN or infinity for {texts[row]!r:.60}. Return finite "
                "values, or zeros for a text that it cannot embed."
            )
        self.width = width
        return vectors

    def measure_width(self, text: str) -> int:
        """The width of the teacher's vectors, from one call."""
        return self._call_teacher([text], self.teacher.document_prompt, False).shape[1]

    def embed(self, texts: Sequence[str], unit: str = "texts", is_query: bool = False) -> Vectors:
        """The vector of each text.

        A function has no name to key the cache by. So a file of the cache is used only if the
        teacher now gives one of its texts the vector that it holds.
        """
        prompt = self.teacher.query_prompt if is_query else self.teacher.document_prompt
        distinct = list(dict.fromkeys(texts))
        keys = np.array([hash_text(f"{prompt}\0{text}") for text in distinct], np.int64)
        rows: dict[int, Vectors] = {}
        cached_files = iterate_cached_vectors(self.directory, keys) if self.directory else ()
        for indices, vectors in cached_files:
            row = int(np.argmax(vectors.any(axis=1)))
            (expected,) = self._call_teacher([distinct[indices[row]]], prompt, is_query)
            tolerance = _CACHE_TOLERANCE * np.linalg.norm(expected)
            if (
                self.width == vectors.shape[1]
                and np.linalg.norm(vectors[row] - expected) < tolerance
            ):
                rows.update(zip(indices.tolist(), vectors, strict=True))
        missing = [index for index in range(len(distinct)) if index not in rows]
        progress = {"total": len(distinct), "initial": len(rows), "unit": f" {unit}"}
        with tqdm(desc="Teacher", disable=not (self.verbose and distinct), **progress) as bar:
            for chunk in reversed(_split_into_chunks(missing, distinct)):
                vectors = self._call_teacher([distinct[i] for i in chunk], prompt, is_query)
                if self.directory:
                    write_cached_vectors(self.directory, keys[chunk], vectors)
                rows.update(zip(chunk, vectors, strict=True))
                bar.update(len(chunk))
        index_by_text = dict(zip(distinct, itertools.count()))
        ordered = [rows[index_by_text[text]] for text in texts]
        return np.array(ordered, np.float32).reshape(len(texts), self.width or 0)

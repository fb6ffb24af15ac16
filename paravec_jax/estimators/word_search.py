"""Searches the words of a model."""

import numpy as np

from paravec_jax.errors import ParavecError
from paravec_jax.estimators.searching import SearchMixin
from paravec_jax.inference.encoder import Encoder
from paravec_jax.objectives.base import get_output_name
from paravec_jax.options.paragraph import ParagraphOptions
from paravec_jax.search.cosine import Vectors, find_nearest, normalize_rows, validate_result_count
from paravec_jax.search.ranking import Results
from paravec_jax.text.vocabulary import is_erased


class WordSearchMixin(SearchMixin):
    """A subclass defines `_get_word_table`. Every search is exact, and by cosine."""

    def _get_word_table(self) -> Vectors:
        """A table that starts with a row for each word."""
        raise NotImplementedError

    def _get_word_columns(self) -> slice:
        """The columns of a document's vector that are in the words' space."""
        return slice(None)

    def words_and_vectors(self) -> tuple[list[str], Vectors]:
        """The words by descending frequency, and a vector for each."""
        self._check_fitted()
        words = self.vocabulary_.words
        table = self._get_word_table()[: len(words)]
        rows = [row for row, word in enumerate(words) if not is_erased(word)]
        return (
            (words, table) if len(rows) == len(words) else ([words[r] for r in rows], table[rows])
        )

    def _search_words(self, vector: Vectors, k: int) -> Results[str]:
        words, table = self.words_and_vectors()
        return [(words[row], cosine) for row, cosine in find_nearest(table, vector, k)]

    def similar_words(self, word: str, k: int = 10) -> Results[str]:
        """The `k` other words nearest to a word."""
        words, table = self.words_and_vectors()
        token = self.vocabulary_.tokenizer.normalize(str(word))
        if token not in words:
            raise ParavecError(f"{word!r} is not in the model's vocabulary. Pass one word that is.")
        results = self._search_words(table[words.index(token)], validate_result_count(k) + 1)
        return [result for result in results if result[0] != token][:k]

    def words_near(self, text: object = None, k: int = 10, *, id: object = None) -> Results[str]:
        """The `k` words nearest to a text, or to the stored document with an `id`."""
        columns = self._get_word_columns()
        if (text is None) == (id is None):
            raise ParavecError("Pass exactly one of text and id.")
        vector = (
            self.vector_of(id) if text is None else np.vstack([*self.transform_blocks([text])])[0]
        )
        return self._search_words(vector[columns], k)


class ParagraphWordMixin(WordSearchMixin):
    """A part of `ParagraphVectors`."""

    options_: ParagraphOptions
    encoders_: dict[str, Encoder]
    converted_: bool

    def _get_word_model_name(self) -> str:
        self._check_fitted()
        names = [name for name, e in self.encoders_.items() if "words" in e.frozen.params]
        if not names:
            raise ParavecError(
                "This model trained no word vectors. Train one with train_words=True "
                "(--train_words)."
            )
        return names[-1]

    def _get_word_table(self) -> Vectors:
        name, word_count = self._get_word_model_name(), len(self.vocabulary_.words)
        params = self.encoders_[name].frozen.params
        table = np.asarray(params["words"])[:word_count]
        if name == "dbow" and "paths" not in params and not self.converted_:
            # A word's row as a target is a second, partly independent estimate of its meaning.
            targets = np.asarray(params[get_output_name()])[:word_count]
            table = normalize_rows(table) + normalize_rows(targets) / 2
        return table

    def _get_word_columns(self) -> slice:
        name = self._get_word_model_name()
        if name == "dm" and self.options_.combine == "concat":
            raise ParavecError(
                "With concatenation, words and documents are in different spaces. Train with "
                'combine="mean", or with PV-DBOW and train_words=True.'
            )
        start = list(self.encoders_).index(name) * self.options_.dim
        return slice(start, start + self.options_.dim)

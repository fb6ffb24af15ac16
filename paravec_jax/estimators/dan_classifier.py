"""The Deep Averaging Network as a scikit-learn classifier."""

import copy
import dataclasses
import numbers
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from paravec_jax.data import inputs
from paravec_jax.errors import DivergenceError, ParavecError
from paravec_jax.estimators import dan_fitting
from paravec_jax.estimators.base import EncodedTexts
from paravec_jax.estimators.continuation import inherit_options
from paravec_jax.estimators.dan_continuation import InitialClasses, InitialFeatures
from paravec_jax.estimators.dan_models import build_network, select_head
from paravec_jax.estimators.fitting import FittingMixin, select_pretrained_rows
from paravec_jax.estimators.labels import Labels, compute_text_weights, encode_labels
from paravec_jax.estimators.loading import load
from paravec_jax.estimators.locks import get_locks
from paravec_jax.estimators.predicting import PredictionMixin
from paravec_jax.estimators.searching import SearchMixin
from paravec_jax.inference.calibration import Calibration, Matrix
from paravec_jax.inference.predictor import Predictor
from paravec_jax.options.dan import DANKeywords, DANOptions, resolve_dan_options
from paravec_jax.runtime.resources import Resources
from paravec_jax.search.segments import Documents, LazyTermIndex
from paravec_jax.storage import values
from paravec_jax.storage.files import PathLike
from paravec_jax.storage.models import SavedModel
from paravec_jax.storage.quantization import Precision
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.features import FeatureTable, append_all_subwords
from paravec_jax.text.spelled import NO_TEXTS
from paravec_jax.text.subwords import SubwordVocabulary
from paravec_jax.text.tokenizer import Tokenizer
from paravec_jax.text.vocabulary import Vocabulary, prune_vocabulary
from paravec_jax.training.dan import EmbeddingConfig

if TYPE_CHECKING:
    from paravec_jax import DANEncoder

_FIXED_OPTION_NAMES = "dim hidden pooling weighting head lowercase char_ngram_range".split()
_INHERITED_OPTION_NAMES = "ngrams", "word_dropout"
_INT8_MIN_TABLE_SIZE, _INT8_MIN_IMPORTANCE = 750_000, 0.9  # of elements; of their total
_ASSUMED_CLASS_COUNT = 100  # texts, in a saved model that has no counts


def _open_initial_model(init_model: object) -> tuple[InitialFeatures | None, InitialClasses | None]:
    if init_model is None:
        return None, None
    model = load(init_model) if isinstance(init_model, str | os.PathLike) else init_model
    if hasattr(model, "embedder_"):
        encoder = cast("DANEncoder", model)
        return InitialFeatures.from_encoder(encoder.vocabulary_, encoder.embedder_), None
    if not hasattr(model, "calibration_"):
        raise ParavecError(
            "init_model must be a fitted DANClassifier or DANEncoder, or its directory; got "
            f"{model!r:.60}."
        )
    old = cast(DANClassifier, model)
    names = *_FIXED_OPTION_NAMES, *_INHERITED_OPTION_NAMES
    options = {name: getattr(old.options_, name) for name in names}
    classes = old.labels_, old.class_counts_, old.vocabulary_, old.predictor_, old.calibration_
    return InitialFeatures(old._get_table().unfold_subwords(), options), InitialClasses(*classes)


class DANClassifier(DANKeywords, FittingMixin, PredictionMixin, ClassifierMixin, SearchMixin):
    """Classifies raw texts with a Deep Averaging Network (Iyyer et al. 2015).

    `DANOptions` declares the keywords. `fit` stores no documents; `search` finds those of `add`.

    >>> texts, labels = ["a fine film", "a dull film", "fine acting", "dull acting"], [1, 0, 1, 0]
    >>> DANClassifier().fit(texts, labels).predict(["so dull", "very fine"])
    array([0, 1])
    """

    _options_type, _stored_name = DANOptions, "DANClassifier"
    class_counts_: NDArray[np.int64]
    """The training texts of each class, or those of `init_model` if it had more."""
    _is_pruned = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: object, y: object = None, sample_weight: object = None) -> Self:
        """`y` has for each text of `X` a label, a list or set of labels, or a row of 0s and 1s."""
        self._fit_trials([self], X, y, sample_weight=sample_weight)
        return self

    def _build_features(
        self,
        vocabulary: Vocabulary,
        tokens: Corpus,
        options: DANOptions,
        initial: InitialFeatures | None,
        resources: Resources,
    ) -> dan_fitting.TrainingFeatures:
        """From every word of the texts. It remaps `tokens` in place."""
        subwords, subword_corpus = dan_fitting.fit_subwords(vocabulary, tokens, options, resources)
        vocabulary = prune_vocabulary(vocabulary, tokens, options.min_count, options.max_vocabulary)
        vectors, coverage = self._read_word_vectors(
            options.word_vectors, vocabulary, options.extra_words or 0
        )
        # No training text has the file's other words, so no step moves them.
        vocabulary = self._add_ngrams(vocabulary.append_words(vectors), tokens, options, resources)
        pretrained, pretrained_weights = select_pretrained_rows(vocabulary.words, vectors), None
        if initial:
            vocabulary, new_ids = initial.extend_ngrams(vocabulary)
            pretrained, pretrained_weights = initial.select_rows(new_ids, subwords, len(vocabulary))
        corpus = vocabulary.extract_all_features(
            tokens, options.feature_format, resources.thread_count, resources.directory
        )
        checkpoint_data = [tokens.ids, tokens.offsets]
        if subword_corpus:
            first_id, directory = len(vocabulary), resources.directory
            corpus = append_all_subwords(corpus, subword_corpus, first_id, directory)
            checkpoint_data += [corpus.ids, corpus.offsets]
        config = EmbeddingConfig(
            len(vocabulary),
            len(subwords or ()),
            options.weighting == "relevance",
            pretrained,
            pretrained_weights,
            options.freeze_embeddings,
            options.embedding_rate,
        )
        return dan_fitting.TrainingFeatures(
            vocabulary, subwords, corpus, config, coverage, checkpoint_data
        )

    def _fit_trials(
        self, trials: Sequence[Self], texts: object, y: object, **fit_params: object
    ) -> list[DivergenceError | None]:
        initial, initial_classes = _open_initial_model(self.init_model)
        inherited = initial.options if initial else {}
        known_labels = initial_classes.labels if initial_classes else None
        all_params = (
            inherit_options(
                DANOptions, trial.get_params(deep=False), inherited, _FIXED_OPTION_NAMES
            )
            for trial in trials
        )
        validated = [cast(DANOptions, self._validate_params(params)) for params in all_params]
        tokenizer = Tokenizer(validated[0].lowercase)
        # An iterator can produce its labels as it is read. Other labels are validated first.
        encoded = None if isinstance(texts, Iterator) else encode_labels(y, known_labels)
        with self._acquire_resources(validated[0], len(trials)) as resources:
            vocabulary, tokens, statistics, columns = self._tokenize(
                texts, initial.table.vocabulary.tokenizer if initial else tokenizer, resources
            )
            labels, all_targets = encoded or encode_labels(y, known_labels)
            statistics = statistics._replace(
                class_count=len(labels.classes), is_multilabel=labels.is_multilabel
            )
            options, *_ = all_options = [
                dataclasses.replace(resolve_dan_options(o, statistics), init_model=None)
                for o in validated
            ]
            select_head(options, labels)  # raises before the features are built
            weights = compute_text_weights(
                labels, all_targets, options.class_weight, fit_params.get("sample_weight")
            )
            inputs.check_length(weights, "labels", statistics.text_count)
            targets = dan_fitting.TrainingTargets.from_shard(
                labels, all_targets, weights, resources
            )
            if initial:
                vocabulary = initial.extend_words(vocabulary, options.min_count)
            if initial_classes:
                length = -(-statistics.token_count // statistics.text_count)
                rehearsals = initial_classes.sample_rehearsals(
                    labels, all_targets, vocabulary.words, length, options.seed
                )
                tokens, targets = dan_fitting.append_rehearsals(
                    tokens, targets, rehearsals, resources
                )
            features = self._build_features(vocabulary, tokens, options, initial, resources)
            chooses_epochs = validated[0].epochs is None
            results = dan_fitting.train_classifiers(
                all_options, features, targets, initial_classes, chooses_epochs, resources
            )
        class_counts = all_targets.sum(axis=0).astype(np.int64)
        if initial_classes:
            old_counts = initial_classes.extend_by_class(initial_classes.class_counts, labels, 0)
            class_counts = np.maximum(class_counts, old_counts)
        for trial, own_options, result in zip(trials, all_options, results, strict=True):
            if not isinstance(result, DivergenceError):
                (trial.predictor_, trial.history_, trial.loop_seconds_), trial.calibration_ = result
                trial.options_, trial.coverage_ = own_options, features.coverage
                trial.vocabulary_, trial.subwords_ = features.vocabulary, features.subwords
                trial.labels_, trial.class_counts_, trial.columns_ = labels, class_counts, columns
                trial._is_pruned = False
                trial._fold_subwords()
                trial._clear_documents()
        return [result if isinstance(result, DivergenceError) else None for result in results]

    def _get_table(self) -> FeatureTable:
        predictor, power = self.predictor_, 2 if self.options_.pooling == "sqrt" else 1
        embeddings = np.asarray(predictor.params["embeddings"])
        return FeatureTable(
            self.vocabulary_, self.subwords_, predictor.word_weights, embeddings, power
        )

    def _set_table(self, table: FeatureTable) -> None:
        self.vocabulary_, self.subwords_, weights, embeddings, _ = table
        params = self.predictor_.params | {"embeddings": embeddings}
        self.predictor_ = dataclasses.replace(self.predictor_, params=params, word_weights=weights)

    def _fold_subwords(self) -> None:
        if self.subwords_:
            self._set_table(self._get_table().fold_subwords())

    def _clear_documents(self) -> None:
        vectors = np.zeros((0, self._get_width()), np.float32)
        texts = () if self.options_.store_texts else None
        self._set_documents(Documents(range(0), vectors, LazyTermIndex(NO_TEXTS), texts))

    def fit_transform(self, X: object, y: object = None, sample_weight: object = None) -> Matrix:
        """`fit`, then `transform`, even of a generator."""
        texts = list(X) if isinstance(X, Iterator) else X
        return self.fit(texts, y, sample_weight).transform(texts)

    def transform_blocks(self, texts: object) -> Iterator[Matrix]:
        """The last hidden layer or, where there is none, the pooled embeddings, in blocks."""
        return self._map_batches(lambda batch: batch.hidden.copy(), texts)

    def _embed_block(self, block: EncodedTexts) -> Matrix:
        features = self._extract_features(block)
        vectors = np.concatenate([z for _, z, _ in self.predictor_.iterate_batches(features)])
        vectors[features.lengths == 0] = 0
        return vectors

    def _get_width(self) -> int:
        self._check_fitted()
        return (self.options_.dim, *self.options_.hidden)[-1]

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """A name for each column of `transform`."""
        return np.array([f"dan{i}" for i in range(self._get_width())], object)

    def save(
        self,
        folder: PathLike,
        documents: bool = True,
        *,
        precision: Precision = "float32",
        max_features: int | None = None,
    ) -> None:
        """Saves the model in a directory that is new, is empty, or holds a model to be replaced.

        The saved model has only the `max_features` most important words, n-grams and subwords.
        `precision="int8"` rounds the matrices to 8 bits. Without `max_features` it keeps a table of
        750 kB, or 90% of the importance if that takes more, unless the model was pruned before.
        """
        self._check_fitted()
        is_count = isinstance(max_features, numbers.Integral) and max_features >= 1
        if not (is_count or max_features is None):
            raise ParavecError(f"max_features must be a positive integer; got {max_features!r}.")
        if max_features is None and (precision != "int8" or self._is_pruned):
            super().save(folder, documents, precision=precision)
            return
        with get_locks(self).save:
            pruned, table = copy.copy(self), self._get_table()
            default_count = _INT8_MIN_TABLE_SIZE // self.options_.dim
            min_importance = 0.0 if max_features else _INT8_MIN_IMPORTANCE
            pruned._set_table(table.prune(max_features or default_count, min_importance))
            pruned._erasable_words = np.zeros(len(pruned.vocabulary_.words), bool)
            pruned._is_pruned = True
            pruned.save(folder, documents, precision=precision)

    def _encode_model(self, erased_ids: Sequence[int]) -> SavedModel:
        predictor, calibration = self.predictor_, self.calibration_._asdict()
        arrays = {
            "params": predictor.params,
            "word_weights": predictor.word_weights,
            "class_counts": self.class_counts_,
            "class_offsets": calibration.pop("offsets"),
        }
        if (subwords := self.subwords_) is not None:
            arrays["subwords"] = {"keys": subwords.keys, "counts": subwords.counts}
        metadata = {
            "classes": len(self.classes_),
            "labels": self.labels_.format,
            "width": predictor.segment_length,
            "calibration": calibration,
            "pruned": self._is_pruned,
        }
        return SavedModel(metadata, {"classes": values.encode(list(self.classes_))}, arrays)

    def _restore(self, saved: SavedModel) -> None:
        metadata, lists, arrays = saved
        self.labels_ = Labels.from_classes(values.decode(lists["classes"]), metadata["labels"])
        if "subwords" in arrays:
            ngram_range = self.options_.get_char_ngram_range()
            self.subwords_ = SubwordVocabulary(ngram_range, **arrays["subwords"])
        network = build_network(self.options_, self.labels_)
        self.predictor_ = Predictor(
            network, arrays["params"], arrays["word_weights"], metadata["width"]
        )
        if "calibration" in metadata:
            self.calibration_ = Calibration(arrays["class_offsets"], **metadata["calibration"])
            self.class_counts_, self._is_pruned = arrays["class_counts"], metadata["pruned"]
            self._restore_documents(saved)
        else:  # a model without one also has no documents, and has not folded any subwords
            self.calibration_ = Calibration(np.zeros(network.class_count, np.float32))
            self.class_counts_ = np.full(network.class_count, _ASSUMED_CLASS_COUNT)
            self._fold_subwords()
            self._clear_documents()

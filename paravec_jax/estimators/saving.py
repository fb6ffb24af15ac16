"""Saves and restores what the estimators share: options, the vocabulary and the history."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Self

import jax

from paravec_jax import __version__
from paravec_jax.data.read_options import ColumnChoices
from paravec_jax.errors import ParavecError
from paravec_jax.estimators.base import TextEstimator
from paravec_jax.options.common import drop_runtime_options
from paravec_jax.options.stored import restore_options
from paravec_jax.runtime import forks
from paravec_jax.storage import values
from paravec_jax.storage.files import PathLike
from paravec_jax.storage.models import SavedModel, save_model
from paravec_jax.storage.quantization import Precision
from paravec_jax.text.tokenizer import Tokenizer
from paravec_jax.text.vocabulary import Vocabulary

_TRAINING_OBJECT_NAMES = {"optimizer", "teacher_model"}  # that a loaded model does not need


class SavingMixin(TextEstimator):
    """A subclass defines `_restore`, and passes its own state to `_save`."""

    _stored_name: ClassVar[str]

    def _restore(self, saved: SavedModel) -> None:
        raise NotImplementedError

    def _save(
        self,
        directory: PathLike,
        own: SavedModel,
        erased_ids: Sequence[int] = (),
        *,
        precision: Precision,
    ) -> None:
        """Saves what the estimators share, and a subclass's `own`, less the words `erased_ids`."""
        vocabulary = self.vocabulary_.erase_words(erased_ids)
        metadata = {
            "estimator": self._stored_name,
            "written_by": {"paravec_jax": __version__, "jax": jax.__version__},
            "options": values.encode_options(drop_runtime_options(self.get_params(deep=False))),
            "used": values.encode_options(drop_runtime_options(vars(self.options_))),
            "tokenizer": vocabulary.tokenizer.version,
            "words": len(vocabulary.words),
            "ngrams": len(vocabulary.keys),
            "coverage": self.coverage_,
            "history": self.history_,
            "columns": self.columns_ and dataclasses.asdict(self.columns_),
        }
        arrays = {"counts": vocabulary.counts, "ngrams": vocabulary.keys}
        lists = {"words": vocabulary.words}
        save_model(
            directory,
            SavedModel(metadata | own.metadata, lists | own.lists, {**arrays, **own.arrays}),
            precision=precision,
        )

    @classmethod
    def _from_stored(cls, saved: SavedModel, **objects: object) -> Self:
        """`objects` are the user's objects for the options that are stored as "custom"."""
        forks.check_not_forked()
        metadata, lists, arrays = saved
        used = values.decode_options(metadata["used"])
        custom_names = {name for name, value in used.items() if value == "custom"}
        if unexpected := sorted(objects.keys() - custom_names):
            raise ParavecError(
                f"This model was not fitted with an object as {unexpected[0]}. Remove it."
            )
        if missing := sorted(custom_names - _TRAINING_OBJECT_NAMES - objects.keys()):
            arguments = ", ".join(f"{name}=..." for name in missing)
            raise ParavecError(
                f"This model was fitted with your own {' and '.join(missing)}, and loading runs no "
                f"stored code. Pass the same again: paravec_jax.load(path, {arguments})."
            )
        model = cls(**values.decode_options(metadata["options"]) | objects)
        model.options_ = options = restore_options(cls._options_type, used | objects)
        model.vocabulary_ = Vocabulary(
            Tokenizer(options.lowercase, metadata.get("tokenizer", 1)),
            lists["words"],
            arrays["ngrams"],
            arrays["counts"],
            options.ngrams,
        )
        model.history_, model.coverage_ = metadata["history"], metadata["coverage"]
        if columns := metadata.get("columns"):
            model.columns_ = ColumnChoices(**columns)
        model._restore(saved)
        return model

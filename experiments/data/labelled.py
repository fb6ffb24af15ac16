"""Classification data sets, shuffled, with no test text among the training texts."""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from experiments.data import sources, splits, sst
from paravec_jax.errors import ParavecError
from paravec_jax.text.tokenizer import Text, Tokenizer

Label = Hashable  # a frozenset where a text has several labels


@dataclasses.dataclass(frozen=True)
class Split:
    """Texts, which are strings or tuples of tokens, and their labels."""

    texts: list[Text]
    labels: list[Label]

    @classmethod
    def from_shuffled_pairs(cls, pairs: Iterable[tuple[Text, Label]]) -> "Split":
        pair_list = list(pairs)
        combined = cls([text for text, _ in pair_list], [label for _, label in pair_list])
        return combined.take(np.random.default_rng(0).permutation(len(pair_list)).tolist())

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> "Split":
        return Split(self.texts[rows], self.labels[rows])

    def __add__(self, other: "Split") -> "Split":
        return Split(self.texts + other.texts, self.labels + other.labels)

    def take(self, rows: list[int]) -> "Split":
        return Split([self.texts[i] for i in rows], [self.labels[i] for i in rows])

    def shuffle_words(self) -> "Split":
        """Each text's tokens in a random order, which is the same in every run."""
        rng, tokenize = np.random.default_rng(0), Tokenizer(lowercase=False)
        token_lists = map(tokenize, self.texts)
        texts = (tuple(map(t.__getitem__, rng.permutation(len(t)))) for t in token_lists)
        return Split(list(texts), self.labels)

    def exclude_texts(self, other: "Split") -> "Split":
        excluded_texts = set(other.texts)
        return self.take([i for i, text in enumerate(self.texts) if text not in excluded_texts])


EMPTY_SPLIT = Split([], [])


class LabelledData(NamedTuple):
    """`validation` and `unlabelled` are empty where a set has none."""

    train: Split
    validation: Split
    test: Split
    unlabelled: Split = EMPTY_SPLIT

    def drop_leaked_texts(self) -> "LabelledData":
        """A copy without the training texts that are also validation or test texts."""
        held_out = self.validation + self.test
        return self._replace(
            train=self.train.exclude_texts(held_out),
            unlabelled=self.unlabelled.exclude_texts(held_out),
        )

    def make_tuning_splits(self) -> "LabelledData":
        """Replaces the test split by the validation split, or by a fifth of the training split."""
        if self.validation:
            return self._replace(test=self.validation)
        fifth = len(self.train) // 5
        return self._replace(train=self.train[fifth:], test=self.train[:fifth]).drop_leaked_texts()

    def iterate_folds(self, count: int, reserve_validation: bool) -> Iterator["LabelledData"]:
        """Cross-validation over all the labelled texts, or over all but the tuning texts."""
        combined, reserved = self.train + self.validation + self.test, EMPTY_SPLIT
        if reserve_validation:
            reserved = self.make_tuning_splits().test
            combined = combined.exclude_texts(reserved)
        for fold in range(count):
            rest = combined.take([i for i in range(len(combined)) if i % count != fold])
            yield LabelledData(
                rest + reserved, EMPTY_SPLIT, combined[fold::count], self.unlabelled
            ).drop_leaked_texts()


def _load_treebank(binary: bool, phrases: bool, data_dir: str | None) -> LabelledData:
    def load_split(name: str) -> Split:
        path = sources.find_file("sst", f"{name}.txt", data_dir)
        return Split.from_shuffled_pairs(sst.read_trees(path, binary, phrases and name == "train"))

    return LabelledData(load_split("train"), load_split("dev"), load_split("test"))


def _load_tables(name: str, data_dir: str | None, options: Mapping[str, object]) -> LabelledData:
    pairs = splits.read_splits(sources.find_splits(name, data_dir), options)
    train, validation, test, unlabelled = (
        Split.from_shuffled_pairs(pairs.get(split, ())) for split in LabelledData._fields
    )
    if not (train and test):  # a fifth of a data set with one split becomes the test split
        combined = train + test
        train, test = combined[len(combined) // 5 :], combined[: len(combined) // 5]
    if not test:
        raise ParavecError(
            f"{name} has {len(train)} texts in the splits train and test. Add texts to train."
        )
    return LabelledData(train, validation, test, unlabelled)


def load_labelled(
    name: str, data_dir: str | None = None, phrases: bool = False, **read_options: object
) -> LabelledData:
    """`name` is sst_fine, sst_binary, a file, a directory, or a set on the hub.

    `read_options` are `split_column` and those of `paravec_jax.read`. None means detect.
    """
    options = {option: value for option, value in read_options.items() if value is not None}
    if name in ("sst_fine", "sst_binary"):
        if options:
            raise ParavecError(f"data.{min(options)} has no effect on {name}. Omit it.")
        return _load_treebank(name == "sst_binary", phrases, data_dir).drop_leaked_texts()
    if phrases:
        raise ParavecError(f"Only the treebank has labelled phrases. Turn phrases off for {name}.")
    return _load_tables(name, data_dir, options).drop_leaked_texts()

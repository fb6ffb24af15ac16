"""From strings to numbers: tokens, the vocabulary and corpora of ids."""

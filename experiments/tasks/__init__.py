"""A task turns a config into folds: training texts, and a function that scores a fitted model."""

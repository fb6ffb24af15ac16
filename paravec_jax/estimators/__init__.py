"""The scikit-learn estimators, with their options."""

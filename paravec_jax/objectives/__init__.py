"""Objectives say how a target word is scored. Each works with every paragraph model."""

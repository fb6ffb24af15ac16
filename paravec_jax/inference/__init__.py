"""Paragraph vectors for new texts, with every shared weight frozen."""

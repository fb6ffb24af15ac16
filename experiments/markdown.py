"""Markdown tables."""


def format_table_row(*cells: object) -> str:
    """A line of a table."""
    return f"| {' | '.join(map(str, cells))} |"


def format_table_header(*names: str) -> str:
    """The header row and its separator."""
    return format_table_row(*names) + "\n" + "|---" * len(names) + "|"

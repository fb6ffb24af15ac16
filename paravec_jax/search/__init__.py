"""A collection of documents, and its search by vectors and by terms."""

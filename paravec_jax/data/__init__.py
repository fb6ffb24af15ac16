"""What users bring: files, tables, collections of texts and pretrained word vectors."""

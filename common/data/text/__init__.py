"""Labelled and unlabelled texts, from tables and from folders of documents."""

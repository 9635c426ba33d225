"""`new`: a recipe under another name, here or in a project of its own."""

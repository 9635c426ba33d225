"""The steps of a run, of predicting and of exporting, and the run folder."""

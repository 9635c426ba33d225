"""Settings: their schema, and their composition by Hydra."""

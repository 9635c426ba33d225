"""`smoke`: a short run of every recipe on every backend, for CI."""

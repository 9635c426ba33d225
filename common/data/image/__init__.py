"""Image files, as upright RGB arrays."""

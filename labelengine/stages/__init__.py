"""The stages of a build, one module each, and the state that they share."""

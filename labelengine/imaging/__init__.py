"""Image and video decoding, perceptual hashes and drawing."""

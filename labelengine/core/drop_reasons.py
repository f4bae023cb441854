"""The values of `Drop.reason`. Corpora store them, so their text must not change."""

# Listing and reading
NO_LABELS = "no labels"
LABELS_WITHOUT_IMAGE = "labels without image"
AMBIGUOUS_LABELS = "labels are ambiguous"
NON_UTF8_FILE_NAME = "file name is not UTF-8"
BAD_LABEL_FILE = "bad label file"
UNDECODABLE_IMAGE = "image does not decode"
UNDECODABLE_VIDEO = "video does not decode"
IMAGE_TOO_LARGE = "image too large"
IMAGE_SMALLER_THAN_BORDER = "image smaller than its border"
MASK_SIZE_MISMATCH = "mask does not fit the image"

# Box normalisation
UNKNOWN_CLASS = "unknown class"
UNMAPPED_CLASS = "dropped by class_map"
LOW_SCORE = "low score"
STUFF_CLASS = "stuff class"
OUTSIDE_IMAGE = "outside the image"
EMPTY_BOX = "empty box"
REPEATED_BOX = "repeated box"
SPECK = "speck"
UNKNOWN_CLASS_SPECK = "speck of an unknown class"

# Deduplication
EXACT_COPY = "exact copy"
CONFLICTING_COPY = "exact copy with different labels"
LABELLED_COPY = "copy of a labelled image"
HOLDOUT_COPY = "copy of a hold-out image"
REDUNDANT_FRAME = "redundant frame"
UNLABELLED_EVALUATION_IMAGE = "no human labels in an evaluation split"
VAL_NEAR_DUPLICATE = "near-duplicate of a val image"

# Labelling and corrections
OVERLAPS_BETTER_BOX = "overlaps a better box"
NAMED_AFTER_NEIGHBOUR = "named after its neighbour"
CLASS_LABELLED_BY_SOURCE = "class labelled by the source"
BOXED_BY_SOURCE = "boxed by the source"
NOT_AN_OBJECT_NAME = "not the name of an object"
DELETED_BY_CORRECTION = "deleted by a correction"

# Tiling
NO_OBJECT = "no object"
NO_OBJECT_FOUND = "no object found"
EMPTY_TILE = "empty tile"
IGNORED_BOX_IN_EMPTY_TILES = "ignored box in empty tiles"

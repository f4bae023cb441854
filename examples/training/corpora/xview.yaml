description: xView in tiles of 800 px
sources:
  - xview
settings:
  captions.count: 0
  tiles: {size: 800, above: 800}
  # Only xView's training images have labels. The paper scores this fraction, but does not say which.
  split.val_share: 0.22

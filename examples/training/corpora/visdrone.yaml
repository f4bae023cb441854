description: VisDrone's own training and validation splits, without tiling
sources:
  - {source: visdrone, only_splits: [train, val]}
settings:
  captions.count: 0
  tiles.enabled: false

extends: dior
name: lae-dior
description: DIOR's validation images as LAE-1M ships them, for evaluation
official_images: null
download:
  instructions: >-
    Download the directory LAE-FOD/DIOR of https://huggingface.co/datasets/jaychempan/LAE-1M and
    extract each archive in place.

root: lae-1m
images: "**/LAE-FOD/DIOR/**/*"
labels: {format: coco, path: "**/DIOR_val.json"}
splits: {default: val}
tiles: false

extends: dota-2.0
name: lae-dota
description: DOTA v2.0's validation tiles as LAE-1M ships them, for evaluation
official_images: null
download:
  instructions: >-
    Download the directory LAE-FOD/DOTAv2 of https://huggingface.co/datasets/jaychempan/LAE-1M and
    extract each archive in place.

root: lae-1m
images: "**/LAE-FOD/DOTAv2/**/*"
labels: {format: coco, path: "**/DOTAv2_val.json"}
splits: {default: val}
tiles: false

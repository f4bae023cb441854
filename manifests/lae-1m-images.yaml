name: lae-1m-images
kind: fod
description: Twelve satellite and aerial sets, four of them model-labelled
license: those of its parts, such as DOTA, DIOR and xView (the card says MIT)
commercial: false
redistribution: null
citation: >-
  Pan et al. Locate anything on Earth: Advancing open-vocabulary object detection for remote sensing
  community. AAAI 2025.
homepage: https://huggingface.co/datasets/jaychempan/LAE-1M
download:
  instructions: >-
    Download the directories LAE-FOD and LAE-COD of https://huggingface.co/datasets/jaychempan/LAE-1M
    and extract each archive in place.

root: lae-1m
images: "**/LAE-{FOD,COD}/{part}/**/*"
# Each part has its own classes, so names come from the label files.
labels:
  - format: coco
    path: "**/LAE-FOD/{part}/processed_LAE-1M_*_train.json"
  - format: coco
    path: "**/LAE-FOD/{part}/processed_LAE-1M_Xview_train_1024_05.json"
    class_offset: -1  # its categories run from 0, and its annotations from 1
  - format: coco
    path: "**/LAE-COD/{part}/{AID,EMS,SLM,NWPURESISC45}.json"
    class_pattern: '^.+?(?= with likelihood|$)'  # raw model answers
splits: {default: train}
# The release samples the boxes of crowded images, and LAE-COD is model-labelled.
complete: false
tiles: false  # already cut

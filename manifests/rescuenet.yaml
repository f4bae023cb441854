name: rescuenet
kind: fop
description: Houses and roads after a hurricane, with class masks
license: CC-BY-NC-ND-4.0
commercial: false
redistribution: false
citation: >-
  Rahnemoonfar, Chowdhury and Murphy. RescueNet: A high resolution UAV semantic segmentation dataset
  for natural disaster damage assessment. Scientific Data 10, 2023.
homepage: https://github.com/BinaLab/RescueNet-A-High-Resolution-Post-Disaster-UAV-Dataset-for-Semantic-Segmentation
paper: {images: 20191, instances: 25500, categories: 88}
official_images: 4494
image_size: [4000, 3000]
download:
  instructions: >-
    Download the train, validation and test sets from
    https://springernature.figshare.com/collections/RescueNet_A_High_Resolution_UAV_Semantic_Segmentation_Benchmark_Dataset_for_Natural_Disaster_Damage_Assessment/6647354/1
    in a browser.

root: rescuenet
images: "**/{split}-org-img/*"
labels: {format: index-mask, path: "**/{split}-label-img/{stem}_lab.png", min_px: 100}
refuse:
  "**/RescueNet-DATASET-VERSION-NOTE-v1.0.txt": &older >-
    This is the older release with 12 mask values, in which the same numbers mean other classes.
    Download the release on Figshare.
refuse_labels: {11: *older}
complete: true
# In the order of the authors' loader. Their README puts the roads before vehicle.
classes:
  0: {name: background, role: stuff}
  1: {name: water, role: stuff}
  2: {name: undamaged building, raw: building no damage}
  3: {name: slightly damaged building, raw: building minor damage}
  4: {name: badly damaged building, raw: building major damage}
  5: {name: destroyed building, raw: building total destruction}
  6: {name: vehicle, vague: true}
  7: {name: road clear, role: stuff}
  8: {name: road blocked, role: stuff}
  9: {name: tree, role: stuff}  # crowns merge
  10: {name: swimming pool, raw: pool}

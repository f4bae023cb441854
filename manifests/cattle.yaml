# The paper cites de Lima Weber et al. (2023), which has no download. Its counts fit this set.
name: cattle
kind: fod
description: Cattle on pasture, from overlapping survey photos
license: CC-BY-NC-ND-4.0
commercial: false
redistribution: false
citation: >-
  Shao et al. Cattle detection and counting in UAV images based on convolutional neural networks.
  International Journal of Remote Sensing, 2020.
homepage: http://bird.nae-lab.org/cattle/
paper: {images: 958, instances: 2079, categories: 1}
official_images: 670
image_size: [4000, 3000]
download:
  size_gb: 3.2
  files:
    - url: http://bird.nae-lab.org/cattle/Dataset1.zip
      into: Dataset1
    - url: http://bird.nae-lab.org/cattle/Dataset2.zip
      into: Dataset2
    - url: http://bird.nae-lab.org/cattle/dataset1_annotation.txt
  instructions: >-
    For the 14 images of Dataset2, also save its annotation file from
    http://bird.nae-lab.org/cattle/ as dataset2_annotation.txt.

root: cattle
images: "**/{part:Dataset1,Dataset2}/**/*"
labels: {format: cattle, path: "**/{part:dataset1,dataset2}_annotation.txt"}
sequence: '(?P<sequence>[^/]+)/[^/]*?(?P<frame>\d+)$'
complete: true
classes:
  cattle: cow

name: uavdt-mot
kind: fop
description: Vehicles on city roads, tracked through 50 clips
license: research only
commercial: false
redistribution: null
citation: >-
  Yu et al. The unmanned aerial vehicle benchmark: Object detection, tracking and baseline. IJCV
  128(5), 2020.
homepage: https://sites.google.com/view/grli-uavdt/%E9%A6%96%E9%A1%B5
paper: {images: 637, instances: 10080, categories: 3}
official_images: 40735
image_size: [1024, 540]
download:
  size_gb: 6.5
  instructions: >-
    Download the frames, https://drive.google.com/file/d/1m8KA6oPIRK_Iwt9TYFquC87vBc_8wRVc/view, and
    the toolkit that holds the labels,
    https://drive.google.com/file/d/19498uJd7T9w4quwnQEy62nibt3uyT9pq/view, in a browser.

root: uavdt
images: "**/{sequence:M0*,M1*}/img*"
labels:
  format: mot
  path: "**/GT/{sequence}_gt_whole.txt"  # `_gt.txt` looks the same, but has no classes
  ignore_path: "**/GT/{sequence}_gt_ignore.txt"
  columns: [frame, _, x, y, w, h, _, _, class]
unlabelled: skip  # 326 frames have no row, and are not empty scenes
splits:
  sequences:
    test: [M0203, M0205, M0208, M0209, M0403, M0601, M0602, M0606, M0701, M0801,
           M0802, M1001, M1004, M1007, M1009, M1101, M1301, M1302, M1303, M1401]
  default: train
complete: true  # people and two-wheelers have no boxes
classes:
  1: car
  2: truck
  3: bus

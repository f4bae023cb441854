name: det-fly
kind: fod
description: A drone seen from another drone
license: none stated for the data (the repository is MIT)
commercial: null
redistribution: null
citation: >-
  Zheng et al. Air-to-air visual detection of micro-UAVs: An experimental evaluation of deep
  learning. IEEE Robotics and Automation Letters 6(2), 2021.
homepage: https://github.com/Jake-WU/Det-Fly
paper: {images: 10449, instances: 10449, categories: 1}
official_images: 13271
image_size: [3840, 2160]
download:
  instructions: >-
    Download the directories Annotations and JPEGImages from the OneDrive or Baidu links at
    https://github.com/Jake-WU/Det-Fly (OneDrive can lose files, so watch the count).

root: det-fly
images: "**/JPEGImages/{**sequence}/*"
labels: {format: voc, path: "**/Annotations/**/{stem}.xml", single_class: UAV}
complete: true  # objects on the ground have no boxes
classes:
  UAV: drone

name: uavvaste
kind: fod
description: Litter on streets and lawns
license: Apache-2.0
commercial: true
redistribution: true
citation: >-
  Kraft, Piechocki, Ptak and Walas. Autonomous, onboard vision-based trash and litter detection in
  low altitude aerial images collected by an unmanned aerial vehicle. Remote Sensing 13(5), 2021.
homepage: https://github.com/PUTvision/UAVVaste
paper: {images: 2432, instances: 3914, categories: 1}
official_images: 772
image_size: [3840, 2160]
download:
  instructions: >-
    Download the archive from https://zenodo.org/record/8214061 (the licence above is that of the
    repository).

root: uavvaste
images: "**/images/*"
labels: {format: coco, path: "**/annotations.json"}
sequence: '(?i)^(?P<sequence>batch_[a-z]?\d+)_\D+(?P<frame>\d+)$'
splits:
  lists:
    train: "**/train_val_test_distribution_file.json"
    val: "**/train_val_test_distribution_file.json"
    test: "**/train_val_test_distribution_file.json"
complete: true
classes:
  rubbish: rubbish

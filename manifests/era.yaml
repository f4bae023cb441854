name: era
kind: cod
description: Events such as fires, floods, races and harvests; one still a clip
license: none stated (YouTube footage)
commercial: null
redistribution: null
citation: >-
  Mou, Hua, Jin and Zhu. ERA: A data set and deep learning benchmark for event recognition in aerial
  videos. IEEE Geoscience and Remote Sensing Magazine 8(4), 2020.
homepage: https://lcmou.github.io/ERA_Dataset/
paper: {images: 2790, instances: 32879, categories: 838}
official_images: 2864
image_size: [640, 640]
download:
  instructions: >-
    Download https://drive.google.com/file/d/1yxXjDNAq5RAufSgSOE4QmdsNfAc4dOfM/view in a browser.

root: era
images: "**/SingleFrames/{split}/*/*"
splits:
  rename: {Tra: train, Training: train}
dedup: false  # stills

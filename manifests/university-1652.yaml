name: university-1652
kind: cod
description: University buildings circled in Google Earth (synthetic)
license: research only, no passing on
commercial: false
redistribution: false
citation: >-
  Zheng, Wei and Yang. University-1652: A multi-view multi-source benchmark for drone-based
  geo-localization. ACM Multimedia 2020.
homepage: https://github.com/layumi/University1652-Baseline
paper: {images: 21526, instances: 93282, categories: 643}
official_images: 89000  # rounded down
image_size: [512, 512]
download:
  instructions: >-
    Ask for it from an academic address, as
    https://github.com/layumi/University1652-Baseline/blob/master/Request.md describes.

root: university-1652
# The other directories hold street, satellite and web photos, or these images again.
images: ["**/{split:train}/drone/{sequence}/*", "**/{split:test}/gallery_drone/{sequence}/*"]

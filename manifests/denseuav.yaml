name: denseuav
kind: cod
description: Campuses from straight above, at three heights
license: research only, no passing on
commercial: false
redistribution: false
citation: >-
  Dai et al. Vision-based UAV self-positioning in low-altitude urban environments. IEEE Transactions
  on Image Processing 33, 2024.
homepage: https://github.com/Dmmm1997/DenseUAV
paper: {images: 9096, instances: 156611, categories: 748}
official_images: 9099
download:
  instructions: >-
    Accept the terms in docs/Request.md of https://github.com/Dmmm1997/DenseUAV and download
    https://huggingface.co/datasets/Dmmm997/DenseUAV in a browser.

root: denseuav
# The other directories hold satellite views, or these images again.
images: ["**/{split:train}/drone/*/*", "**/{split:test}/query_drone/*/*"]
dedup: false  # stills

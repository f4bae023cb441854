name: floodnet
kind: cod
description: Flooded suburbs after a hurricane
license: CDLA-Permissive-1.0
commercial: true
redistribution: true
citation: >-
  Rahnemoonfar et al. FloodNet: A high resolution aerial imagery dataset for post flood scene
  understanding. arXiv:2012.02951, 2020.
homepage: https://github.com/BinaLab/FloodNet-Supervised_v1.0
paper: {images: 11585, instances: 285180, categories: 772}
official_images: 2343
image_size: [4000, 3000]
download:
  size_gb: 12
  instructions: >-
    Download the Dropbox folder (about 12 GB) linked from
    https://github.com/BinaLab/FloodNet-Supervised_v1.0 in a browser.

root: floodnet
images: "**/{split}-org-img/*"  # its masks are left aside, as in the paper
exclude: "**/ColorMasks*/**"
dedup: false  # stills

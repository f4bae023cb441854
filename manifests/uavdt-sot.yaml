name: uavdt-sot
kind: cod
description: City roads in 50 clips
license: research only
commercial: false
redistribution: null
citation: >-
  Yu et al. The unmanned aerial vehicle benchmark: Object detection, tracking and baseline. IJCV
  128(5), 2020.
homepage: https://sites.google.com/view/grli-uavdt/%E9%A6%96%E9%A1%B5
paper: {images: 1061, instances: 9029, categories: 304}
official_images: 37084
image_size: [1024, 540]
download:
  instructions: >-
    Download the frames, https://drive.google.com/file/d/1661_Z_zL1HxInbsA2Mll9al-Ax6Py1rG/view, in
    a browser.

root: uavdt-sot
images: "**/{sequence:S0*,S1*}/img*"  # its one classless box a frame is left aside, as in the paper
splits: {default: test}

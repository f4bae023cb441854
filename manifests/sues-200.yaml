name: sues-200
kind: cod
description: 200 scenes circled at four heights
license: academic only
commercial: false
redistribution: null
citation: >-
  Zhu et al. SUES-200: A multi-height multi-scene cross-view image benchmark across drone and
  satellite. IEEE TCSVT 33(9), 2023.
homepage: https://github.com/Reza-Zhu/SUES-200-Benchmark
paper: {images: 10829, instances: 32500, categories: 563}
official_images: 40000
image_size: [512, 512]
download:
  instructions: >-
    Download https://drive.google.com/file/d/1UyVyFJ_pRaJHIr_eBY2HL7gkS5y9UxqI/view in a browser.

root: sues-200
images: "**/drone_view_512/*/{150,200,250,300}/*"
exclude: "**/{Training,Testing}/**"  # copies made by the authors' split script
sequence: '(?P<sequence>[^/]+/\d+)/(?P<frame>\d+)$'  # scene and height

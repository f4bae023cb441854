name: flame3
kind: cod
description: Prescribed burns in forest and marsh
license: none stated
commercial: null
redistribution: null
citation: >-
  Hopkins et al. FLAME 3 dataset: Unleashing the power of radiometric thermal UAV imagery for
  wildfire management. 2024.
homepage: https://ieee-dataport.org/open-access/flame-3-radiometric-thermal-uav-imagery-wildfire-management
paper: {images: 3766, instances: 51323, categories: 184}
official_images: 738
image_size: [4000, 3000]
download:
  size_gb: 6.2
  instructions: >-
    With a free IEEE account, download CVSubset.zip (6.2 GB) from
    https://ieee-dataport.org/open-access/flame-3-radiometric-thermal-uav-imagery-wildfire-management
    or get https://www.kaggle.com/datasets/brycehopkins/flame-3-computer-vision-subset-sycan-marsh
    instead.

root: flame3
# `Corrected FOV` and `Thermal` show the same captures.
images: "**/{sequence:Fire,No Fire}/RGB/Raw/*"
